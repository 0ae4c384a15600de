from importlib import metadata


def version() -> str:
    try:
        return metadata.version("tickbook")
    except metadata.PackageNotFoundError:
        return "unknown"  # This is a checkout that was never installed.
