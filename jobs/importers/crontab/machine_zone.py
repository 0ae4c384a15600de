"""Find the time zone of this machine, in which its cron reads schedules."""

import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from jobs.schedules import ScheduleError, zone_name
from jobs.schedules.zones import zone
from runs.executors.command.environment import original_tz

LOCALTIME = Path("/etc/localtime")
TIMEZONE = Path("/etc/timezone")


def machine_zone() -> str | None:
    """Return the zone's name, or None if the name cannot be determined."""
    tz = original_tz()
    if tz and tz.lstrip(":") != str(LOCALTIME):
        return _valid_name(tz.lstrip(":"))
    try:
        with LOCALTIME.open("rb") as file:
            actual = ZoneInfo.from_file(file)
    except FileNotFoundError:
        return "UTC"
    except (OSError, ValueError):
        return None
    candidates = []
    with suppress(OSError):
        candidates.append(os.readlink(LOCALTIME))
    with suppress(OSError):
        candidates.append(TIMEZONE.read_text(errors="replace"))
    # A container often has the host's file mounted over its own under the old name, so each name is checked.
    days = [datetime.now(UTC) - timedelta(days=30 * months) for months in range(12)]
    for name in filter(None, map(_valid_name, [*candidates, "UTC"])):
        if all(day.astimezone(zone(name)).utcoffset() == day.astimezone(actual).utcoffset() for day in days):
            return name
    return None


def _valid_name(name_or_path: str) -> str | None:
    try:
        name = zone_name(name_or_path.rpartition("zoneinfo/")[2])
    except ScheduleError:
        return None
    return "UTC" if name == "Etc/UTC" else name
