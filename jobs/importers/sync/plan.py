"""What is asked of a set, and what will be done about it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from jobs.definitions import Definition
from jobs.importers.errors import Problem
from jobs.importers.specs import JobSpec
from jobs.models import AuditEvent, Job
from jobs.models.job_set import JobSet
from jobs.operations import InitialStatus
from runs.access.callers import Caller


@dataclass(frozen=True)
class Request:
    set_name: str
    source: str
    prune: bool = False
    dry_run: bool = False
    adopt: bool = False  # overwrite jobs that are in no set
    take_from: Collection[str] = ()  # other sets whose jobs may move to this one
    restore: Collection[str] = ()  # labels of jobs whose cancel is to be undone
    resume: str | None = None  # end the pauses that have this reason
    # Called in the transaction that stores the plan, before the set's row is saved. It may raise Wrong.
    on_store: "Callable[[Caller, JobSet, Plan], None] | None" = None


class Verb(StrEnum):
    CREATE = "created"
    UPDATE = "updated"
    RESTORE = "restored"
    SAME = "unchanged"
    LEAVE = "left alone"


@dataclass(slots=True)
class Change:
    before: Any
    after: Any
    in_file: bool = False  # the file has changed since the last sync
    drifted: bool = False  # the job has
    edit: AuditEvent | None = None  # the one that made it drift


@dataclass(slots=True, eq=False)
class Step:
    """What is done for one job of the file."""

    wish: JobSpec
    team_id: int
    job: Job | None = None
    job_id: int = 0  # a new job's too, once it is inserted
    verb: Verb = Verb.SAME
    definition: Definition = field(default_factory=dict)  # the wish's, but for times that are kept
    start: InitialStatus = field(default_factory=InitialStatus)
    upstreams: "list[Step | int]" = field(default_factory=list)
    changes: dict[str, Change] = field(default_factory=dict)
    synced_json: str | None = None  # given if its membership is to be written
    resume: bool = False
    notes: list[str] = field(default_factory=list)
    # The job as the step leaves it.
    status: str = ""
    next_run_at: datetime | None = None


@dataclass
class Plan:
    now: datetime
    steps: list[Step] = field(default_factory=list)
    absent: list[Job] = field(default_factory=list)  # the set's uncancelled jobs that the file no longer has
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
