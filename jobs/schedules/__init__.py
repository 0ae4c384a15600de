"""When a job is due. Pure: no Django and no clock. Instants, in and out, are aware UTC datetimes."""

from jobs.schedules.base import EARLIEST, LATEST, Schedule, Stretch
from jobs.schedules.builder import build
from jobs.schedules.dst_notes import clock_change_notes
from jobs.schedules.errors import NeverFires, ScheduleError
from jobs.schedules.expression import normalize_cron
from jobs.schedules.jitter import jitter_offset
from jobs.schedules.zones import TZDATA_VERSION, to_utc, zone, zone_name, zone_names

__all__ = [
    "EARLIEST",
    "LATEST",
    "TZDATA_VERSION",
    "NeverFires",
    "Schedule",
    "ScheduleError",
    "Stretch",
    "build",
    "clock_change_notes",
    "jitter_offset",
    "normalize_cron",
    "to_utc",
    "zone",
    "zone_name",
    "zone_names",
]
