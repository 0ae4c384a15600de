"""What is wrong with a file, and where."""

from typing import NamedTuple


class Problem(NamedTuple):
    line: int  # 0 for the file as a whole
    field: str
    message: str

    def within(self, file: str) -> str:
        place = f"{file}:{self.line}" if self.line else file
        return ": ".join(filter(None, (place, self.field, self.message)))


class InvalidFile(Exception):
    """The file cannot be applied."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = sorted(set(problems))

    @classmethod
    def at(cls, line: int, message: str, field: str = "") -> "InvalidFile":
        return cls(Problem(line, field, message))
