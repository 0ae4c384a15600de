"""What reading a crontab or a YAML file produces: a spec for each valid job, and a list of problems."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from jobs.definitions import Definition
from jobs.operations import InitialStatus
from runs.access.callers import DEFAULT_TEAM
from runs.errors import Refused
from runs.formats.humanize import escape_controls


class Problem(NamedTuple):
    line: int  # 0 means the whole file.
    field: str
    message: str

    def describe(self, file_name: str) -> str:
        """Return the problem as `FILE:LINE: FIELD: MESSAGE`, safe to print to a terminal."""
        place = f"{file_name}:{self.line}" if self.line else file_name
        return escape_controls(": ".join(filter(None, (place, self.field, self.message))))


class InvalidFile(Exception):
    """The file cannot be imported. `problems` gives the reasons in line order."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = sorted(set(problems))

    @classmethod
    def at(cls, line: int, message: str, field: str = "") -> "InvalidFile":
        return cls(Problem(line, field, message))


@dataclass(slots=True)
class JobSpec:
    """One job in a file. Its `depends_on` holds keys and refs, never ids."""

    line: int
    definition: Definition
    initial_status: InitialStatus = field(default_factory=InitialStatus)
    ref: str | None = None  # An export writes this for a job that has no key.
    line_of: Callable[[str], int] | None = None  # Finds the line of a dotted field path.

    @property
    def team(self) -> str:
        return str(self.definition["team"] or DEFAULT_TEAM)

    @property
    def label(self) -> str:
        """Return what identifies the job within its file: its key, else its ref, else its name."""
        return self.definition["key"] or self.ref or unicodedata.normalize("NFC", self.definition["name"])

    @property
    def identifiers(self) -> dict[str, str]:
        """Return the key and the ref that it has. Unlike a name, they also identify it outside its set."""
        return {name: text for name, text in (("key", self.definition["key"]), ("ref", self.ref)) if text}

    def problem(self, path: str, message: str) -> Problem:
        return Problem(self.line_of(path) if self.line_of else self.line, path, message)

    def problems(self, error: Refused) -> list[Problem]:
        return [self.problem(path, message) for path, message in error.flat()]


@dataclass
class ParsedFile:
    specs: list[JobSpec] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    # Jobs with these labels have problems. A job that depends on one of them gets no second error.
    invalid_labels: set[str] = field(default_factory=set)
    # The file says nothing at all. That usually means that the command that should have written it failed.
    blank: bool = False
    skip_other_sets: bool = False
