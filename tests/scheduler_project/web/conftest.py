from tests.support.console import console, member  # noqa: F401
