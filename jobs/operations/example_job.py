"""The job that `up --example` adds, so that a new user has runs to look at."""

from jobs import operations
from jobs.models import Job
from runs.access.callers import Caller
from runs.db import clock

EXAMPLE = {
    "name": "Example: say hello",
    "key": "example",
    "every_seconds": 5,
    "misfire": "skip",
    "target": {
        "type": "command",
        "command": 'echo "Hello from run $TICKBOOK_RUN_ID, for $TICKBOOK_SCHEDULED_FOR"',
    },
}


def add_example_job() -> None:
    if not Job.objects.exists():
        operations.create(Caller("up", clock.now()), EXAMPLE)
