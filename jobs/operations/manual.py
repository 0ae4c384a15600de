"""Running a job by hand."""

from datetime import datetime

from jobs import audit, definitions
from jobs.models import Action
from jobs.operations.locking import atomic, lock_job
from jobs.roles import CHANGE_JOB
from jobs.timetable import Timetable
from runs import keys, queue
from runs.access import Caller
from runs.errors import Invalid
from runs.models import Run
from runs.states import Trigger

LONGEST_REQUEST_KEY = 1000


def run_now(
    caller: Caller, job_id: int, *, scheduled_for: datetime | None = None, request_key: str | None = None
) -> tuple[Run, bool]:
    """A run of today's definition, due at once whatever `scheduled_for` says, and whether it is new.

    Asked again with the same `request_key`, it gives the run that it made the first time.
    """
    caller.require(CHANGE_JOB, "run a job")
    if request_key and len(request_key) > LONGEST_REQUEST_KEY:
        raise Invalid({"Idempotency-Key": f"Give at most {LONGEST_REQUEST_KEY:,} characters."})
    with atomic():
        job = lock_job(caller, job_id)
        table = Timetable(job)
        time = definitions.instant(scheduled_for or caller.now, job.timezone, "scheduled_for")
        key = keys.timeless(table.source(ascii(request_key).encode())) if request_key else keys.fresh(time)
        if earlier := Run.objects.filter(idempotency_key=key).first():
            return earlier, False
        order = table.order(time, Trigger.MANUAL, key)
        order.due_at = caller.now
        queue.enqueue([order], caller.now)
        run = Run.objects.get(idempotency_key=key)
        audit.record(caller, job.pk, Action.RUN_NOW, run=run.pk)
    return run, True
