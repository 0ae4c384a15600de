"""A plan in words."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from jobs.definitions.redaction import redact_field
from jobs.importers.sync.plan import Change, Plan, Request, Step, Verb
from jobs.models import JobStatus
from runs.formats.humanize import format_count
from runs.formats.storable import compact_json
from runs.formats.timestamps import rfc3339

WIDTH = 160  # of one value
_UNSET = object()


def of_steps(plan: Plan) -> Iterator[str]:
    """Each job of which there is something to say."""
    for step in plan.steps:
        if step.verb != Verb.SAME or step.notes or _is_held(step):
            named = step.definition["key"] or step.definition["name"]
            yield f"{step.verb:<10} {named} (line {step.wish.line}): {state(step)}"
            yield from (f"    {line}" for line in details(step))


def of_absent(plan: Plan, request: Request) -> Iterator[str]:
    for job in plan.absent:
        named = f"{job.key} ({job.name})" if job.key else f"{job.name} (job {job.pk})"
        named = job.key if job.name == job.key else named
        still = "" if request.prune else f", and still {job.status}"
        yield f"{'cancelled' if request.prune else 'kept':<10} {named}: no longer in the file{still}"


def outcome(step: Step) -> str:
    return "resumed" if step.resume else step.verb


def state(step: Step) -> str:
    if step.next_run_at:
        return f"next at {time(step.next_run_at)}"
    if step.status == JobStatus.ACTIVE:
        return "after its upstream jobs"
    return "stays paused" if _is_held(step) else step.status or "not stored"


def details(step: Step, wished: str = "in the file") -> Iterator[str]:
    yield from step.notes
    for name, change in step.changes.items():
        cause = "not applied" if step.verb == Verb.LEAVE else _cause(change, wished)
        redacted = _parts(name, redact_field(name, change.before), redact_field(name, change.after))
        shown = {path: _pair(before, after) for path, before, after in redacted}
        for path, _, _ in _parts(name, change.before, change.after):
            yield f"{path}: {shown.get(path, '*** -> ***')} ({cause})"


def warnings(plan: Plan, request: Request) -> Iterator[str]:
    yield from plan.warnings
    applied = (step for step in plan.steps if step.verb != Verb.LEAVE)
    if drifted := sum(any(change.drifted for change in step.changes.values()) for step in applied):
        jobs = format_count(drifted, "job")
        yield f"Drift: the file's values replace changes made to {jobs} since the last sync."
    going = [job for job in plan.absent if job.status == JobStatus.ACTIVE]
    if going and not request.prune:
        yield (
            f"STILL RUNNING: {format_count(len(going), 'job')} that the file no longer has, perhaps beside a new "
            "one that replaces it. Add --prune to cancel such jobs."
        )


def summary(plan: Plan, request: Request) -> str:
    outcomes = Counter(map(outcome, plan.steps))
    counts = {
        **{word: outcomes[word] for word in (*Verb, "resumed")},
        "cancelled" if request.prune else "kept though not in the file": len(plan.absent),
    }
    told = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count) or "no jobs"
    return f"Set {request.set_name}: {told}." + (" A dry run: nothing was stored." if request.dry_run else "")


def time(instant: datetime) -> str:
    return rfc3339(instant.replace(microsecond=0))


def _is_held(step: Step) -> bool:
    return bool(step.job and step.job.status == step.status == JobStatus.PAUSED)


def _cause(change: Change, wished: str) -> str:
    causes = [f"changed {wished}"] if change.in_file else []
    if change.drifted:
        edit = change.edit
        causes.append(f"drift: changed by {edit.actor} at {time(edit.at)}" if edit else "drift")
    return "; ".join(causes)


def _parts(path: str, before: Any, after: Any) -> list[tuple[str, Any, Any]]:
    """The innermost values that differ."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        same = before is after or (before == after and _text(before) == _text(after))
        return [] if same else [(path, before, after)]
    pairs = ((key, before.get(key, _UNSET), after.get(key, _UNSET)) for key in before | after)
    parts = [part for key, old, new in pairs for part in _parts(f"{path}.{key}", old, new)]
    reordered = [] if list(before) == list(after) else [(f"the order in {path}", list(before), list(after))]
    return parts or reordered


def _pair(before: Any, after: Any) -> str:
    """Long values are shown from just before the place where they part."""
    texts = _text(before), _text(after)
    alike = next((at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), 0)
    start = max(0, alike - WIDTH // 4) if max(map(len, texts)) > WIDTH else 0
    end = start + WIDTH
    return " -> ".join("..." * bool(start) + text[start:end] + "..." * (len(text) > end) for text in texts)


def _text(value: Any) -> str:
    return "(none)" if value is _UNSET else compact_json(value)
