from importlib import metadata


def version() -> str:
    try:
        return metadata.version("tickbook")
    except metadata.PackageNotFoundError:
        return "unknown"  # a checkout that was never installed
