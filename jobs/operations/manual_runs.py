"""Running a job by hand."""

from datetime import datetime

from jobs import definitions
from jobs.models import AuditAction
from jobs.operations import audit
from jobs.operations.locks import atomic, lock_for_change
from jobs.people.roles import CHANGE_JOB
from jobs.scheduler.timetable import Timetable
from runs import queue
from runs.access.callers import Caller
from runs.errors import Invalid
from runs.models import Run
from runs.models.states import Trigger
from runs.queue import idempotency_keys

MAX_REQUEST_KEY_LENGTH = 1000


def run_now(
    caller: Caller, job_id: int, *, scheduled_for: datetime | None = None, request_key: str | None = None
) -> tuple[Run, bool]:
    """A run of today's definition, due at once whatever `scheduled_for` says, and whether it is new.

    Asked again with the same `request_key`, it gives the run that it made the first time.
    """
    caller.require(CHANGE_JOB, "run a job")
    if request_key and len(request_key) > MAX_REQUEST_KEY_LENGTH:
        raise Invalid({"Idempotency-Key": f"Give at most {MAX_REQUEST_KEY_LENGTH:,} characters."})
    with atomic():
        job = lock_for_change(caller, job_id)
        table = Timetable(job)
        time = definitions.resolve_time(scheduled_for or caller.now, job.timezone, "scheduled_for")
        key = (
            idempotency_keys.derive_without_time(table.source(ascii(request_key).encode()))
            if request_key
            else idempotency_keys.generate(time)
        )
        if earlier := Run.objects.filter(idempotency_key=key).first():
            return earlier, False
        order = table.order(time, Trigger.MANUAL, key)
        order.due_at = caller.now
        queue.enqueue([order], caller.now)
        run = Run.objects.get(idempotency_key=key)
        audit.record(caller, job.pk, AuditAction.RUN_NOW, run=run.pk)
    return run, True
