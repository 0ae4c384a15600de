"""Parses the two day fields, which also take items relative to the month: L, L-3, LW, 15W, 5L and 5#3.

croniter refuses some of those, and others in a list, so only the plain items go to it.
"""

import re
from typing import NamedTuple

from jobs.schedules.errors import quoted
from jobs.schedules.fields import DAY_OF_MONTH, DAY_OF_WEEK, CronField, parse_field


class DayField(NamedTuple):
    numbers: tuple[int, ...]
    relative: tuple[str, ...]  # In upper case, with numbers for names. L is spelled L-0.
    warnings: tuple[str, ...]


def parse_day_field(field: CronField, text: str) -> DayField:
    parse_relative = _relative_date if field is DAY_OF_MONTH else _relative_weekday
    plain, relative = [], []
    for item in text.split(","):
        if found := parse_relative(item):
            relative.append(found)
        else:
            plain.append(item)
    numbers, warnings = parse_field(field, ",".join(plain)) if plain else ((), ())
    return DayField(numbers, tuple(dict.fromkeys(relative)), warnings)


def _relative_date(item: str) -> str | None:
    if item == "lw":
        return "LW"
    if match := re.fullmatch(r"([0-9]+)w", item):
        return f"{DAY_OF_MONTH.number(match[1])}W"
    if match := re.fullmatch(r"l(?:-([0-9]+))?", item):
        if (back := int(match[1] or 0)) > 30:
            raise DAY_OF_MONTH.error(f"{quoted(item)} is before the first of any month. Use L-1 to L-30.")
        return f"L-{back}"
    return None


def _relative_weekday(item: str) -> str | None:
    if item == "l":
        raise DAY_OF_WEEK.error(
            "L alone is ambiguous. Write SAT for Saturday, or 5L for the last Friday of the month."
        )
    if match := re.fullmatch(r"([0-9]+|[a-z]{3,})#?l", item) or re.fullmatch(r"l([0-9]+)", item):
        return f"{DAY_OF_WEEK.number(match[1]) % 7}L"
    if match := re.fullmatch(r"([0-9]+|[a-z]+)#([0-9]+)", item):
        if not 1 <= int(match[2]) <= 5:
            raise DAY_OF_WEEK.error(f"{quoted(item)} names a week that no month has. Use #1 to #5.")
        return f"{DAY_OF_WEEK.number(match[1]) % 7}#{int(match[2])}"
    return None
