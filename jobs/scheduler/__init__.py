"""What a scheduler does. Any number run at once, with no leader: they share rows by skipping locked ones."""

from jobs.scheduler.crowds import fire_crowds
from jobs.scheduler.dependents import fire_dependents
from jobs.scheduler.due import drain_backlogs, end_pauses, fire_due, next_due
from jobs.scheduler.pruning import KEPT_PER_JOB, prune_jobs, prune_runs
from jobs.scheduler.purging import purge_deleted
from jobs.scheduler.rezoning import follow_zone_rules
from runs.loop import Chore
from runs.upkeep import upkeep

__all__ = [
    "KEPT_PER_JOB",
    "chores",
    "drain_backlogs",
    "end_pauses",
    "fire_crowds",
    "fire_dependents",
    "fire_due",
    "follow_zone_rules",
    "next_due",
    "prune_jobs",
    "prune_runs",
    "purge_deleted",
]


def chores() -> list[Chore]:
    return [
        Chore(follow_zone_rules, every=60, background=True),
        Chore(end_pauses, every=1),
        Chore(fire_due, every=0.1, next_due=next_due),
        *upkeep(),
        Chore(fire_dependents, every=0.25),
        Chore(fire_crowds, every=1, background=True),
        Chore(drain_backlogs, every=1, background=True),
        Chore(prune_runs, every=1, background=True),
        Chore(prune_jobs, every=5, background=True),
        Chore(purge_deleted, every=5, background=True),
    ]
