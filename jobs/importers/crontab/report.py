"""What became of each line of a crontab."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from jobs import schedules
from jobs.importers.crontab import remarks
from jobs.importers.crontab.lines import Comment, Entry, Setting
from jobs.importers.crontab.translation import Account
from jobs.importers.sets import telling
from jobs.importers.sets.plan import Plan, Step, Verb
from jobs.importers.written import DEFAULTS
from jobs.models import JobStatus
from runs import presence
from runs.states import Role
from runs.words import counted

_INDENT = " " * 4


def of_lines(accounts: Sequence[Account], plan: Plan) -> Iterator[str]:
    steps = {step.wish.line: step for step in plan.steps}
    for account in accounts:
        item, more = account.item, list[str]()
        if isinstance(item, Setting):
            yield f"Line {item.line}: sets {item.name}"
        elif isinstance(item, Entry) and (step := steps.get(item.line)):
            verb = "imported" if step.verb == Verb.CREATE else telling.outcome(step)
            yield f"Line {item.line}: {verb}: {step.definition['name']}"
            more = [_when(step, plan.now), f"Key {step.wish.label}"]
            more += telling.details(step, "in the file or by a flag")
        elif isinstance(item, Entry):
            yield f"Line {item.line}: skipped: {account.skipped}"
        more += [f"Changed in meaning: {change}" for change in account.changes]
        more += [f"Note: {note}" for note in account.notes]
        yield from (_INDENT + line for line in more)
    if comments := [account.item.line for account in accounts if isinstance(account.item, Comment)]:
        yield f"Comments and blank lines: {_ranges(comments)}"


def of_paths(accounts: Sequence[Account]) -> Iterator[str]:
    lines = [a.item.line for a in accounts if a.wish and "PATH" not in a.wish.definition["target"]["env"]]
    if lines:
        yield (
            f"With no PATH set above them, these lines get the worker's: {_ranges(lines)}. "
            "For cron's, put PATH=/usr/bin:/bin at the top."
        )


def on_flags(plan: Plan, *, paused: bool, zone_given: bool) -> Iterator[str]:
    """Warnings for an import that does not have the flags of the one before."""
    if paused and (active := sum(step.status == JobStatus.ACTIVE for step in plan.steps)):
        yield f"--paused pauses only new jobs, and leaves {counted(active, 'job')} active. Use `job pause`."
    changes = (step.changes.get("timezone") for step in plan.steps if step.verb != Verb.LEAVE)
    zones = [change.before for change in changes if change and change.in_file and change.after == "UTC"]
    if zones and not zone_given:
        yield f"With no --timezone, this moves {counted(len(zones), 'job')} from {zones[0]} to UTC."


def on_queue(queue: str, now: datetime) -> Iterator[str]:
    """A queue keeps jobs on one machine only if no worker elsewhere serves every queue."""
    workers = presence.live(now).filter(role=Role.WORKER, queue_names="*")
    if queue != DEFAULTS["queue"] and (worker := workers.first()):
        yield (
            f"The worker {worker.name} serves every queue, so it takes jobs from {queue} too. If it is on "
            "another machine or runs as another user, restart it with --queues that name only its own."
        )


def warnings(accounts: Sequence[Account], file: str, *, system: bool) -> Iterator[str]:
    path = Path(file)
    in_cron_d = path.absolute().parent.name == "cron.d"
    entries = [account.item for account in accounts if isinstance(account.item, Entry)]
    if found := remarks.user_column(entries):
        line, user = found
        yield (
            f"This looks like a system crontab: the command on line {line} begins with the user {user}. "
            "If so, import it with --system."
        )
    elif entries and not system and (in_cron_d or file == "/etc/crontab"):
        yield "A file in this place is a system crontab, with a user on each line. Import it with --system."
    if in_cron_d and ("." in path.name or path.name.endswith("~")):
        yield "Debian's cron ignores a file of this name in cron.d, so these jobs may not be running now."


def _when(step: Step, now: datetime) -> str:
    zone = step.definition["timezone"]
    words, coming = _described(step.definition["cron"], zone, now)
    state = telling.state(step)
    if step.status == JobStatus.PAUSED and coming:
        state += f", or it would be next at {telling.time(coming)}"
    return f"{words} ({zone}); {state}"


@lru_cache(maxsize=4096)
def _described(cron: str, zone: str, now: datetime) -> tuple[str, datetime | None]:
    schedule = schedules.build(cron=cron, timezone=zone)
    return schedule.describe(), schedule.next_after(now)


def _ranges(numbers: Sequence[int]) -> str:
    among = set(numbers)
    firsts = (number for number in numbers if number - 1 not in among)
    lasts = (number for number in numbers if number + 1 not in among)
    return ", ".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
