"""Computes the fire times of cron, interval and one-time schedules.

This package uses neither Django nor a clock. Every instant that goes in or out is an aware UTC datetime.
"""

from jobs.schedules.base import EARLIEST, LATEST, MICROSECOND, FireTimeRange, Schedule, jitter_offset
from jobs.schedules.cron import clock_change_notes
from jobs.schedules.cron_parser import normalize_cron
from jobs.schedules.errors import NeverFires, ScheduleError
from jobs.schedules.spec import SCHEDULE_FIELDS, ScheduleSpec, build, preview
from jobs.schedules.zones import TZDATA_VERSION, to_utc, zone, zone_name, zone_names
