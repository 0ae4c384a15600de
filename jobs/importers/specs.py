"""The jobs that a file describes, in a form that is the same for crontabs and YAML."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field

from jobs.definitions import Definition
from jobs.importers.errors import Problem
from jobs.operations import InitialStatus
from runs.access.callers import DEFAULT_TEAM
from runs.errors import Refused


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
