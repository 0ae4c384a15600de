from tests.support.console import console, console_clock, member  # noqa: F401
