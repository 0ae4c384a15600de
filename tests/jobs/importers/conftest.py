from tests.support.file_commands import shell  # noqa: F401
