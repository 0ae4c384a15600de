"""What became of each line of a crontab."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import Path

from jobs import schedules
from jobs.importers.crontab import remarks
from jobs.importers.crontab.options import Options
from jobs.importers.crontab.parser import Comment, Entry, Setting
from jobs.importers.crontab.reader import Account
from jobs.importers.sync import plan_report
from jobs.importers.sync.plan import Plan, Step, Verb
from jobs.models import JobStatus
from runs.formats.humanize import format_count
from runs.targets.redaction import redact_text

_INDENT = " " * 4


def heading(
    options: Options, given: Collection[str], remembered: Collection[str], *, dedicated: bool
) -> Iterator[str]:
    """Yield the options in force, and where each one came from that no flag gave."""

    def told(name: str, value: str, default: str = "") -> str:
        return value if name in given else f"{value}, as before" if name in remembered else value + default

    zone = told("timezone", options.timezone, ", this machine's")
    team, queue = told("team", options.team), told("queue", options.queue)
    yield f"Time zone: {zone}. Team: {team}. Queue: {queue}."
    kind = told("system", "system, with a user on each line" if options.system else "a user's crontab")
    yield f"Format: {kind}. Dialect: {told('dialect', options.rules.name)}."
    if dedicated:
        yield f"The queue is dedicated: only a worker with --queues {options.queue} runs these jobs."


def of_lines(accounts: Sequence[Account], plan: Plan) -> Iterator[str]:
    steps = {step.wish.line: step for step in plan.steps}
    for account in accounts:
        item, more = account.item, list[str]()
        if isinstance(item, Setting) and not account.skipped:
            yield f"Line {item.line}: sets {item.name}"
        elif isinstance(item, Entry) and (step := steps.get(item.line)):
            verb = "imported" if step.verb == Verb.CREATE else plan_report.outcome(step)
            yield f"Line {item.line}: {verb}: {step.definition['name']}"
            more = [_command(step), _when(step, plan.now), f"Key {step.wish.label}"]
            more += plan_report.details(step, "in the file or by a flag")
        elif account.skipped:
            yield f"Line {item.line}: skipped: {account.skipped}"
        more += [f"Changed in meaning: {change}" for change in account.changes]
        more += [f"Note: {note}" for note in account.notes]
        yield from (_INDENT + line for line in more)
    if comments := [account.item.line for account in accounts if isinstance(account.item, Comment)]:
        yield f"Comments and blank lines: {_ranges(comments)}"


def on_flags(plan: Plan, *, paused: bool) -> Iterator[str]:
    if paused and (active := sum(step.status == JobStatus.ACTIVE for step in plan.steps)):
        yield f"--paused pauses only new jobs, and leaves {format_count(active, 'job')} active. Use `job pause`."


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


def _command(step: Step) -> str:
    target = step.definition["target"]
    user = target["user"] or "the worker's user"
    return f"Runs as {user}: {redact_text(target['command'])}"


def _when(step: Step, now: datetime) -> str:
    zone = step.definition["timezone"]
    words, coming = _described(step.definition["cron"], zone, now)
    state = plan_report.state(step)
    if step.status == JobStatus.PAUSED and coming:
        state += f", or it would be next at {plan_report.time(coming)}"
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
