"""How an explanation writes zones, names and what others wrote."""

from collections.abc import Sequence
from datetime import UTC, tzinfo

from jobs import schedules
from jobs.models import Job

_LONGEST_QUOTE = 300


def zone_or_utc(job: Job) -> tzinfo:
    """A job whose zone has left the zone database must still be shown, so that it can be mended."""
    try:
        return schedules.zone(job.timezone)
    except schedules.ScheduleError:
        return UTC


def quoted(text: str) -> str:
    line = " ".join(text.split())
    return f"“{line if len(line) <= _LONGEST_QUOTE else line[: _LONGEST_QUOTE - 1] + '…'}”"


def listed(names: Sequence[str], most: int = 5) -> str:
    parts = [quoted(name) for name in names[:most]]
    if len(names) > most:
        parts.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
