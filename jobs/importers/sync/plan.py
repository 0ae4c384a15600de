"""The request to sync a set, and the plan that results from it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

from jobs.definitions import Definition
from jobs.importers.parsed_file import JobSpec, ParsedFile, Problem
from jobs.importers.progress import ProgressCallback
from jobs.models import AuditEvent, Job, JobSet, JobStatus
from jobs.operations import InitialStatus
from jobs.operations.edit_plans import PlannedEdit
from runs.access.callers import Caller


@dataclass(frozen=True)
class SyncRequest:
    parsed: ParsedFile
    set_name: str
    source: str
    get_caller: Callable[[], Caller]  # A Caller holds the time, so this is called again after each wait.
    progress: ProgressCallback
    prune: bool = False
    dry_run: bool = False
    adopt: bool = False  # Overwrite jobs that are in no set.
    take_from: Collection[str] = ()  # Jobs may move here from these sets.
    restore: Collection[str] = ()  # Undo the cancellation of the jobs with these labels.
    resume_reason: str | None = None  # Resume the jobs that were paused with this reason.
    # This runs in the transaction that stores the plan, before the set is saved.
    on_store: Callable[[Caller, JobSet], None] | None = None


class PlanAction(StrEnum):
    CREATE = "created"
    UPDATE = "updated"
    RESTORE = "restored"
    UNCHANGED = "unchanged"
    SKIP = "left alone"


@dataclass(slots=True)
class FieldChange:
    before: Any
    after: Any
    changed_in_file: bool  # The file's value has changed since the last sync.
    drifted: bool  # The job's value has changed since the last sync.
    edit: AuditEvent | None = None  # The edit that caused the drift.


@dataclass(slots=True, eq=False)
class PlanItem:
    """What the sync does for one job of the file."""

    spec: JobSpec
    team_id: int  # Negative until a new team is inserted.
    job: Job | None = None  # The stored job, as it was read.
    job_id: int = 0  # Negative until a new job is inserted, and 0 if it will not be.
    action: PlanAction = PlanAction.UNCHANGED
    definition: Definition = field(default_factory=dict)  # The spec's, except for a schedule that is kept.
    initial_status: InitialStatus = field(default_factory=InitialStatus)
    # An id stands for a job outside the file.
    upstreams: "list[PlanItem | int]" = field(default_factory=list)
    changes: dict[str, FieldChange] = field(default_factory=dict)
    synced_json: str | None = None  # Set only if the job's membership must be written.
    resume: bool = False
    notes: list[str] = field(default_factory=list)
    # These two describe the job after the item.
    status: str = ""
    next_run_at: datetime | None = None

    @property
    def restores_paused(self) -> bool:
        return self.action == PlanAction.RESTORE and self.initial_status.status == JobStatus.PAUSED

    def upstream_ids(self) -> list[int]:
        """Return the ids of the upstream jobs, without those that will not be created."""
        return sorted({up if isinstance(up, int) else up.job_id for up in self.upstreams} - {0})

    def definition_with_ids(self) -> Definition:
        return self.definition | {"depends_on": self.upstream_ids() or None}


@dataclass
class Plan:
    request: SyncRequest
    now: datetime
    sets: dict[str, JobSet]  # The set, and those that it takes jobs from, as they were read.
    team_ids: dict[str, int]
    items: list[PlanItem]
    absent: list[Job] = field(default_factory=list)  # The set's uncancelled jobs that the file lacks.
    pruned: list[Job] = field(default_factory=list)  # The absent jobs, if they are to be cancelled.
    new_rows: dict[PlanItem, dict[str, Any]] = field(default_factory=dict)
    edits: dict[PlanItem, PlannedEdit] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def job_set(self) -> JobSet:
        return self.sets[self.request.set_name]
