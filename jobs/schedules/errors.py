"""The errors that an invalid schedule raises."""


class ScheduleError(ValueError):
    """`field` is the job's field at fault; `message` gives the cause and what to change."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(field, message)
        self.field = field
        self.message = message

    def __str__(self) -> str:
        return self.message


class NeverFires(ScheduleError):
    """The expression is well formed, and matches no instant."""


def short_repr(text: str) -> str:
    """Quote a user's text for a message: shortened, and with NUL and lone surrogates escaped."""
    return repr(text if len(text) <= 40 else text[:40] + "...")
