"""The drill's Python target."""

import fcntl
import os
import select

import django

from runs.context import current

if django.VERSION >= (6, 0):
    from django.tasks import task
else:
    from django_tasks import task


@task
def report(execution_log, seconds, lock_file):
    run = current()
    with open(lock_file or os.devnull, "w") as lock:
        overlapped = bool(lock_file) and not _take(lock)
        facts = (run.job_id, run.scheduled_for.isoformat(), run.idempotency_key, run.attempt, int(overlapped))
        with open(execution_log, "a") as pipe:
            pipe.write(" ".join(map(str, facts)) + "\n")
        select.select([], [], [], seconds)  # time.sleep() fails under libfaketime; see the launcher.
    return f"{run.idempotency_key}/{run.attempt}"


def _take(lock):
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
