"""Errors in a file of jobs, each with its line and field."""

from typing import NamedTuple


class Problem(NamedTuple):
    line: int  # 0 means the whole file.
    field: str
    message: str

    def describe(self, file_name: str) -> str:
        """Return the problem as `FILE:LINE: FIELD: MESSAGE`, without the parts that it lacks."""
        place = f"{file_name}:{self.line}" if self.line else file_name
        return ": ".join(filter(None, (place, self.field, self.message)))


class InvalidFile(Exception):
    """The file cannot be imported. `problems` gives the reasons in line order."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = sorted(set(problems))

    @classmethod
    def at(cls, line: int, message: str, field: str = "") -> "InvalidFile":
        return cls(Problem(line, field, message))
