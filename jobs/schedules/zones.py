"""Loads time zones from the tzdata package only, because the system's data differs between machines."""

from datetime import datetime
from functools import cache
from importlib.resources import files
from zoneinfo import ZoneInfo

import tzdata  # type: ignore[import-untyped]

from jobs.schedules.base import checked_instant
from jobs.schedules.errors import ScheduleError, short_repr

TZDATA_VERSION: str = tzdata.IANA_VERSION

# "Factory" is the database's placeholder for a zone that was never set.
_NAMES = {name.lower(): name for name in (files(tzdata) / "zones").read_text().split() if name != "Factory"}


def zone_names() -> list[str]:
    return sorted(_NAMES.values())


def zone_name(name: str) -> str:
    """Return tzdata's spelling of a name given in any letter case."""
    try:
        return _NAMES[name.strip().lower()]
    except KeyError:
        raise ScheduleError(
            "timezone",
            f"{short_repr(name)} is not a time zone. Give an IANA name, such as Europe/Berlin or UTC.",
        ) from None


def zone(name: str) -> ZoneInfo:
    return _load(zone_name(name))


def to_utc(naive: datetime, zone_name: str, *, field: str = "run_at") -> datetime:
    """Return the instant of a local time. Raises ScheduleError for `field` if it is skipped or repeated."""
    local = zone(zone_name)
    before, after = naive.replace(tzinfo=local, fold=0), naive.replace(tzinfo=local, fold=1)
    instant = checked_instant(field, before)
    if before.utcoffset() == after.utcoffset():
        return instant
    fault = "happens twice" if instant < after else "does not exist"
    raise ScheduleError(
        field,
        f"{naive:%Y-%m-%d %H:%M:%S} {fault} in {local.key}, because the clocks change. "
        f"Add an offset to say which instant you mean: {before.isoformat()} or {after.isoformat()}.",
    )


@cache  # The cache is bounded, because only valid names get here.
def _load(name: str) -> ZoneInfo:
    with (files(tzdata) / "zoneinfo" / name).open("rb") as file:
        return ZoneInfo.from_file(file, key=name)
