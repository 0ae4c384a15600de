"""What a file asks for, whichever its format."""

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
    """One job of a file. Its `depends_on` holds keys and refs."""

    line: int
    definition: Definition
    start: InitialStatus = field(default_factory=InitialStatus)
    ref: str | None = None
    line_of: Callable[[str], int] | None = None  # of a field, given by its dotted path

    @property
    def team(self) -> str:
        return str(self.definition["team"] or DEFAULT_TEAM)

    @property
    def label(self) -> str:
        """What the file knows it by."""
        return self.definition["key"] or self.ref or unicodedata.normalize("NFC", self.definition["name"])

    @property
    def identifiers(self) -> dict[str, str]:
        """Its key and its ref, by field. Unlike a name, they hold outside its set too."""
        return {name: text for name, text in (("key", self.definition["key"]), ("ref", self.ref)) if text}

    def problem(self, path: str, message: str) -> Problem:
        return Problem(self.line_of(path) if self.line_of else self.line, path, message)

    def problems(self, error: Refused) -> list[Problem]:
        return [self.problem(path, message) for path, message in error.flat()]


@dataclass
class ParsedFile:
    jobs: list[JobSpec] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    # The labels of the jobs that are wrong, so that those that depend on them are not blamed too.
    broken: set[str] = field(default_factory=set)
    # It says nothing at all, as when the command that should have written it failed.
    blank: bool = False
    skip_other_sets: bool = False
