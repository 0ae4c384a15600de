import json
from datetime import datetime
from typing import Any

from django.contrib.auth.models import Group
from django.db import models
from django.db.models import Q

from runs.models.attempt import Attempt
from runs.models.blocks import Block
from runs.models.options import RunOptionsModel, in_readable_range
from runs.models.states import CancelMode, Lane, Overlap, Reason, Stage, Status, Trigger
from runs.models.stored_target import StoredTarget
from runs.models.team_indexes import BY_TEAM

UNFINISHED = Q(finished_at__isnull=True)
FINISHED = Q(finished_at__isnull=False)
LEASED = Q(lease_expires_at__isnull=False)
KEYED = ~Q(limit_key="")
BEHIND_SCHEDULE = Q(lane=Lane.CATCH_UP) | Q(piled_up=True)
_ACTIVE = Q(status__in=[Status.WAITING, Status.RUNNING])


def _search_index(name: str, columns: list[Any], condition: Q = FINISHED) -> models.Index:
    return models.Index(*columns, name=name, condition=condition)


class Run(RunOptionsModel):
    """One execution of a target, with its retries. It is in the queue until it ends, and history after."""

    # The database has no foreign keys here: checking them would lock the job and the team for every run.
    job_id = models.BigIntegerField(null=True)
    team = models.ForeignKey(
        Group, on_delete=models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+"
    )
    idempotency_key = models.UUIDField(unique=True)
    trigger = models.CharField(max_length=16, choices=Trigger)
    scheduled_for = models.DateTimeField()
    due_at = models.DateTimeField()
    # The host of an HTTP target, so that a claim can pass over one that has stopped answering.
    host = models.CharField(max_length=300, default="", db_default="")
    # This is null if the target is large, and so is in `stored_target`. The null also makes a worker of
    # release 0.1.0 roll back its claim, where an empty text would make it fail the run.
    target_json = models.TextField(null=True, editable=False)  # type: ignore[assignment]  # noqa: DJ001
    stored_target = models.ForeignKey(
        StoredTarget, models.DO_NOTHING, null=True, db_constraint=False, db_index=False, related_name="+"
    )
    stored_target_size = models.IntegerField(null=True)

    status = models.CharField(max_length=16, choices=Status)
    reason = models.CharField(max_length=32, choices=Reason, default="")
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    result_json = models.TextField(default="")
    # The run is past retention, but is one of its job's last few.
    kept = models.BooleanField(default=False)

    # These columns apply while the run waits. `runs.queue.start_deadlines` computes the two deadlines.
    stage = models.CharField(max_length=16, choices=Stage, default="")
    lane = models.SmallIntegerField(choices=Lane, default=Lane.ON_TIME)
    ready_at = models.DateTimeField()
    # When to check whether the run is missed, on its queue's clock (`Queue.clock`).
    miss_at = models.DateTimeField(null=True)
    # From this time on, a missed run is skipped instead of caught up.
    stale_at = models.DateTimeField(null=True)
    # For a run that may wait for hours: alert if its queue has no worker by then, on the queue's clock.
    # It is null once the run has been reported (queue.no_worker_alerts).
    overdue_at = models.DateTimeField(null=True)

    # These columns are for runs of a job that go one at a time (queue.turns).
    has_turn = models.BooleanField(default=False)
    behind_catch_up = models.BooleanField(default=False)
    # The run was not missed, but could start together with other runs of its job (queue.pile_ups).
    piled_up = models.BooleanField(default=False, db_default=False)
    # Someone asked for the run while its job was paused, so that pause does not hold it (queue.paused_jobs).
    despite_pause = models.BooleanField(default=False, db_default=False)
    # The fire times that the run held up until this time have been reported (queue.hung_run_alerts).
    blocking_reported_at = models.DateTimeField(null=True)

    # These columns describe the latest attempt, whose Attempt row is written only when it ends.
    attempt = models.IntegerField(default=0)
    attempts_spent = models.IntegerField(default=0)
    worker = models.CharField(max_length=200, default="")
    claimed_at = models.DateTimeField(null=True)
    lease_expires_at = models.DateTimeField(null=True)
    # Empty, unless the run or its job was cancelled during this attempt.
    halt = models.CharField(max_length=16, choices=CancelMode, default="")
    # Since when workers have handed the run back because their code lacks its task.
    task_missing_since = models.DateTimeField(null=True)

    # One skipped run can stand for a range of fire times. These are how many there are, the last of them,
    # and the schedule that they came from, which only `jobs` reads.
    stretch_count = models.BigIntegerField(null=True)
    stretch_until = models.DateTimeField(null=True)
    stretch_schedule = models.TextField(default="")

    class Meta:
        default_permissions = ("view", "change")
        # Each comment names what reads the index.
        indexes = [
            # leases.claim, for regular slots: by priority, and then each team in turn
            models.Index(
                name="tickbook_run_ready_by_priority",
                fields=["queue", "kind", "lane", "-priority", "-team", "due_at", "id"],
                condition=Q(stage=Stage.READY),
            ),
            # leases.claim, for reserve slots: past the runs of a team or a host that has many slots
            models.Index(
                name="tickbook_run_ready_by_team",
                fields=["queue", "kind", "lane", "-team", "-host", "-priority", "due_at", "id"],
                condition=Q(stage=Stage.READY),
            ),
            # queue.key_holds, and the count behind a key's max_running. Only runs with a key enter it.
            models.Index(
                name="tickbook_run_keyed",
                fields=["team", "limit_key", "stage", "queue", "kind", "lane", "-priority", "due_at", "id"],
                condition=UNFINISHED & KEYED,
            ),
            # queue.wake_delayed
            models.Index(name="tickbook_run_delayed", fields=["ready_at"], condition=Q(stage=Stage.DELAYED)),
            # queue.wake_delayed, while it is behind
            models.Index(
                name="tickbook_run_delayed_by_team",
                fields=["team", "ready_at"],
                condition=Q(stage=Stage.DELAYED) & BY_TEAM,
            ),
            # leases.reap, and the count behind max_running
            models.Index(name="tickbook_run_leased", fields=["lease_expires_at"], condition=LEASED),
            # queue.sweep_missed
            models.Index(
                name="tickbook_run_missable", fields=["queue", "miss_at"], condition=Q(miss_at__isnull=False)
            ),
            # queue.report_unserved. No ordinary run enters it.
            models.Index(
                name="tickbook_run_overdue",
                fields=["queue", "overdue_at"],
                condition=Q(stage=Stage.READY, overdue_at__isnull=False),
            ),
            # queue.pass_turns, and whatever an operation on a job does to its unfinished runs
            models.Index(
                name="tickbook_run_unfinished",
                fields=["job_id", "lane", "stage", "scheduled_for", "id"],
                condition=UNFINISHED,
            ),
            # queue.pass_turns, for a paused job. No ordinary run enters this or the next.
            models.Index(
                name="tickbook_run_despite_pause",
                fields=["job_id", "scheduled_for", "id"],
                condition=Q(despite_pause=True, stage=Stage.HELD),
            ),
            # queue.recover_turns
            models.Index(
                name="tickbook_run_spent_turn",
                fields=["finished_at"],
                condition=FINISHED & Q(has_turn=True, overlap=Overlap.ALLOW),
            ),
            # retention.expired
            models.Index(
                name="tickbook_run_expiring",
                fields=["finished_at"],
                condition=Q(finished_at__isnull=False, kept=False),
            ),
            # queue.stored_targets. Only runs with a large target enter it.
            models.Index(
                name="tickbook_run_stored_target",
                fields=["stored_target"],
                condition=Q(stored_target__isnull=False),
            ),
            # pruning, for the runs that it has kept of a job
            models.Index(name="tickbook_run_kept", fields=["job_id"], condition=Q(kept=True)),
            # a job's history
            models.Index(name="tickbook_run_history", fields=["job_id", "id"]),
            # backfill's search for skipped and cancelled runs
            models.Index(
                name="tickbook_run_unrun", fields=["job_id", "scheduled_for"], condition=~Q(reason="")
            ),
            # run_search, by queue or team. An ordinary run enters this and the next once, as it ends.
            _search_index("tickbook_run_by_queue", ["queue", Block("id"), "team", "scheduled_for", "id"]),
            # run_search, by time, by status and by trigger
            _search_index("tickbook_run_by_time", [Block("id"), "scheduled_for", "queue", "id"]),
            _search_index(
                "tickbook_run_by_status",
                ["status", Block("id"), "team", "queue", "scheduled_for", "id"],
                FINISHED & ~Q(status=Status.SUCCEEDED),
            ),
            _search_index(
                "tickbook_run_by_trigger",
                ["trigger", Block("id"), "id"],
                FINISHED & ~Q(trigger=Trigger.SCHEDULE),
            ),
        ]
        constraints = [
            models.UniqueConstraint(
                name="tickbook_run_one_turn", fields=["job_id"], condition=Q(has_turn=True)
            ),
            models.CheckConstraint(name="tickbook_run_status", condition=Q(status__in=Status.values)),
            models.CheckConstraint(
                name="tickbook_run_finished_at", condition=(_ACTIVE & UNFINISHED) | (~_ACTIVE & ~UNFINISHED)
            ),
            models.CheckConstraint(
                name="tickbook_run_stage",
                condition=Q(status=Status.WAITING, stage__in=Stage.values)
                | (~Q(status=Status.WAITING) & Q(stage="", miss_at__isnull=True)),
            ),
            models.CheckConstraint(
                name="tickbook_run_lease",
                condition=(Q(status=Status.RUNNING) & LEASED) | (~Q(status=Status.RUNNING) & ~LEASED),
            ),
            models.CheckConstraint(
                name="tickbook_run_reason",
                condition=~Q(status__in=[Status.SKIPPED, Status.CANCELLED], reason=""),
            ),
            models.CheckConstraint(
                name="tickbook_run_dates", condition=in_readable_range("scheduled_for", "due_at", "ready_at")
            ),
        ]

    def __str__(self) -> str:
        return f"Run {self.pk}"

    def read_target_json(self) -> str:
        if self.target_json is None and self.stored_target:
            return self.stored_target.target_json
        return self.target_json or ""

    @property
    def result(self) -> Any:
        return json.loads(self.result_json or "null")

    @property
    def skipped_count(self) -> int | None:
        return (self.stretch_count or 1) if self.status == Status.SKIPPED else None

    @property
    def skipped_until(self) -> datetime | None:
        return (self.stretch_until or self.scheduled_for) if self.status == Status.SKIPPED else None

    @property
    def attempts(self) -> list[Attempt]:
        """Return the attempts, oldest first. One that is under way has no outcome, and is not stored."""
        under_way = self.status == Status.RUNNING
        ended = Attempt.objects.filter(run_id=self.pk, number__lte=self.attempt - under_way)
        attempts = list(ended.order_by("number"))
        if under_way and self.claimed_at:
            attempts += [
                Attempt(run=self, number=self.attempt, worker=self.worker, started_at=self.claimed_at)
            ]
        return attempts
