"""Notes for users about fire times that a daylight saving change affects."""

from collections.abc import Sequence
from datetime import UTC, datetime

from jobs.schedules.base import Schedule
from jobs.schedules.cron import Cron, epoch_seconds, match_in_gap
from jobs.schedules.utc_offsets import span_at


def clock_change_notes(schedule: Schedule, times: Sequence[datetime]) -> list[str]:
    """Return a sentence for each of these fire times that a gap moved, or that is in a repeated hour."""
    if not isinstance(schedule, Cron):
        return []
    return [note for time in times if (note := _gap_note(schedule, time) or _repeat_note(schedule, time))]


def _gap_note(cron: Cron, time: datetime) -> str | None:
    instant = epoch_seconds(time)
    wall_time = match_in_gap(cron.pattern, span_at(cron.zone, instant), instant)
    if wall_time is None:
        return None
    return (
        f"{datetime.fromtimestamp(wall_time, UTC):%H:%M on %Y-%m-%d} does not exist in {cron.zone.key}, "
        f"because the clocks go forward: the job fires once, at {time.astimezone(cron.zone):%H:%M} "
        f"({time:%Y-%m-%dT%H:%M:%SZ})."
    )


def _repeat_note(cron: Cron, time: datetime) -> str | None:
    local = time.astimezone(cron.zone)
    if local.utcoffset() == local.replace(fold=1 - local.fold).utcoffset():
        return None
    if cron.pattern.fixed_time:
        outcome = "the job fires only the first time"
    else:
        outcome = f"the job fires both times, and this is the {'second' if local.fold else 'first'}"
    return (
        f"{local:%H:%M on %Y-%m-%d} happens twice in {cron.zone.key}, because the clocks go back: "
        f"{outcome} ({time:%Y-%m-%dT%H:%M:%SZ})."
    )
