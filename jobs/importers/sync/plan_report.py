"""Describe a plan in lines of text."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from jobs.definitions.redaction import redact_field
from jobs.importers.sync.plan import FieldChange, Plan, PlanAction, PlanItem
from jobs.models import JobStatus
from runs.formats.humanize import format_count
from runs.formats.storable import compact_json
from runs.formats.timestamps import rfc3339

_MAX_VALUE_WIDTH = 160
_MISSING = object()


def item_lines(plan: Plan) -> Iterator[str]:
    for item in plan.items:
        if item.action != PlanAction.UNCHANGED or item.notes or _stays_paused(item):
            name = item.definition["key"] or item.definition["name"]
            yield f"{item.action:<10} {name} (line {item.spec.line}): {job_state(item)}"
            yield from (f"    {line}" for line in detail_lines(item))


def closing_lines(plan: Plan) -> Iterator[str]:
    """Yield a line for each job that is no longer in the file, then the totals."""
    request = plan.request
    for job in plan.absent:
        name = f"{job.key} ({job.name})" if job.key else f"{job.name} (job {job.pk})"
        name = job.key if job.name == job.key else name
        still = "" if request.prune else f", and still {job.status}"
        yield f"{'cancelled' if request.prune else 'kept':<10} {name}: no longer in the file{still}"
    outcomes = Counter(map(outcome, plan.items))
    counts = {word: outcomes[word] for word in (*PlanAction, "resumed")}
    counts["cancelled" if request.prune else "kept but not in the file"] = len(plan.absent)
    totals = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count) or "no jobs"
    yield f"Set {request.set_name}: {totals}." + (" Dry run: nothing was stored." if request.dry_run else "")


def warnings(plan: Plan) -> Iterator[str]:
    yield from plan.warnings
    applied = (item for item in plan.items if item.action != PlanAction.SKIP)
    if drifted := sum(any(change.drifted for change in item.changes.values()) for item in applied):
        yield f"Drift: the file overwrites changes to {format_count(drifted, 'job')} since the last sync."
    still_active = sum(job.status == JobStatus.ACTIVE for job in plan.absent)
    if still_active and not plan.request.prune:
        yield (
            f"STILL RUNNING: {format_count(still_active, 'job')} that the file no longer has. "
            "A job that was renamed runs twice. Add --prune to cancel the old jobs."
        )


def outcome(item: PlanItem) -> str:
    return "resumed" if item.resume else item.action


def job_state(item: PlanItem) -> str:
    if item.next_run_at:
        return f"next at {format_utc(item.next_run_at)}"
    if item.status == JobStatus.ACTIVE:
        return "after its upstream jobs"
    return "stays paused" if _stays_paused(item) else item.status or "not stored"


def detail_lines(item: PlanItem, changed_where: str = "in the file") -> Iterator[str]:
    """Yield the item's notes, then each changed value with its cause. Credentials are shown as ***."""
    yield from item.notes
    for name, change in item.changes.items():
        cause = "not applied" if item.action == PlanAction.SKIP else _cause(change, changed_where)
        redacted = _differences(name, redact_field(name, change.before), redact_field(name, change.after))
        shown = {path: _format_change(before, after) for path, before, after in redacted}
        for path, _, _ in _differences(name, change.before, change.after):
            yield f"{path}: {shown.get(path, '*** -> ***')} ({cause})"


def format_utc(instant: datetime) -> str:
    return rfc3339(instant.replace(microsecond=0))


def _stays_paused(item: PlanItem) -> bool:
    return bool(item.job and item.job.status == item.status == JobStatus.PAUSED)


def _cause(change: FieldChange, changed_where: str) -> str:
    causes = [f"changed {changed_where}"] if change.changed_in_file else []
    if change.drifted:
        edit = change.edit
        causes.append(f"drift: changed by {edit.actor} at {format_utc(edit.at)}" if edit else "drift")
    return "; ".join(causes)


def _differences(path: str, before: Any, after: Any) -> list[tuple[str, Any, Any]]:
    """Return the innermost values that differ, each as (dotted path, before, after)."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        same = before is after or (before == after and _as_json(before) == _as_json(after))
        return [] if same else [(path, before, after)]
    pairs = ((key, before.get(key, _MISSING), after.get(key, _MISSING)) for key in before | after)
    found = [difference for key, old, new in pairs for difference in _differences(f"{path}.{key}", old, new)]
    reordered = [] if list(before) == list(after) else [(f"the order in {path}", list(before), list(after))]
    return found or reordered


def _format_change(before: Any, after: Any) -> str:
    """Return `before -> after`. Long values are cut to the part around their first difference."""
    texts = [_as_json(before), _as_json(after)]
    same = next((index for index, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), 0)
    start = max(0, same - _MAX_VALUE_WIDTH // 4) if max(map(len, texts)) > _MAX_VALUE_WIDTH else 0
    end = start + _MAX_VALUE_WIDTH
    return " -> ".join("..." * bool(start) + text[start:end] + "..." * (len(text) > end) for text in texts)


def _as_json(value: Any) -> str:
    return "(none)" if value is _MISSING else compact_json(value)
