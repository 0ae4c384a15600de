from importlib import metadata


def version() -> str:
    """Return Tickbook's version, or "unknown" in a checkout that was never installed."""
    try:
        return metadata.version("tickbook")
    except metadata.PackageNotFoundError:
        return "unknown"
