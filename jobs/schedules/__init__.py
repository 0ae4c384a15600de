"""Computes the fire times of cron, interval and one-time schedules.

This package uses neither Django nor a clock. Every instant that goes in or out is an aware UTC datetime.
"""

from jobs.schedules.base import EARLIEST, LATEST, MICROSECOND, Schedule, Stretch
from jobs.schedules.dst_notes import clock_change_notes
from jobs.schedules.errors import NeverFires, ScheduleError
from jobs.schedules.expression import normalize_cron
from jobs.schedules.jitter import jitter_offset
from jobs.schedules.spec import SCHEDULE_FIELDS, ScheduleSpec, build
from jobs.schedules.zones import TZDATA_VERSION, to_utc, zone, zone_name, zone_names

__all__ = [
    "EARLIEST",
    "LATEST",
    "MICROSECOND",
    "SCHEDULE_FIELDS",
    "TZDATA_VERSION",
    "NeverFires",
    "Schedule",
    "ScheduleError",
    "ScheduleSpec",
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
