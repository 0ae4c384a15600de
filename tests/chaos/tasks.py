"""The drill's Python target."""

import select

import django

from runs.context import current

if django.VERSION >= (6, 0):
    from django.tasks import task
else:
    from django_tasks import task


@task
def report(ledger, seconds):
    run = current()
    with open(ledger, "a") as pipe:
        pipe.write(f"{run.job_id} {run.scheduled_for.isoformat()} {run.idempotency_key} {run.attempt}\n")
    select.select([], [], [], seconds)  # time.sleep() fails under libfaketime; see the launcher.
    return f"{run.idempotency_key}/{run.attempt}"
