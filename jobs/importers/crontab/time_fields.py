"""Rewrite a line's time fields where its cron reads them differently from `jobs.schedules`."""

import random
import re
from contextlib import suppress

from jobs.importers.crontab.parser import Dialect
from jobs.schedules.cron_fields import DAY_OF_MONTH, DAY_OF_WEEK, HOUR, MINUTE, MONTH, CronField, parse_field
from jobs.schedules.errors import ScheduleError

_FIELDS = (MINUTE, HOUR, DAY_OF_MONTH, MONTH, DAY_OF_WEEK)
_RANDOM_RANGE = re.compile(r"(\w*)~(\w*)")
_BUSYBOX_ITEM = re.compile(r"(?:\*|([0-9]{1,2}|[a-z]{3})(?:-([0-9]{1,2}|[a-z]{3}))?)(?:/([1-9][0-9]?))?")


def equivalent_cron(cron: str, dialect: Dialect, seed: str) -> str:
    """Return an expression that fires when `cron` did. `seed` fixes random choices. Raises ScheduleError."""
    texts = cron.split()
    if len(texts) != len(_FIELDS):
        return cron
    if dialect.busybox:
        return " ".join(_from_busybox(texts))
    if dialect.random_times and "~" in cron:
        rng = random.Random(seed)
        return " ".join(_choose_random(field, text, rng) for field, text in zip(_FIELDS, texts, strict=True))
    return cron


def _choose_random(field: CronField, text: str, rng: random.Random) -> str:
    """Replace each of cronie's random ranges with one value from it."""
    items = text.split(",")
    for index, item in enumerate(items):
        if found := _RANDOM_RANGE.fullmatch(item.lower()):
            low = field.number(found[1]) if found[1] else field.low
            high = field.number(found[2]) if found[2] else field.high
            if low > high:
                raise field.error(f"the range {item} runs backwards.")
            items[index] = str(rng.randint(low, high))
    return ",".join(items)


def _from_busybox(texts: list[str]) -> list[str]:
    values = [_busybox_values(field, text.lower()) for field, text in zip(_FIELDS, texts, strict=True)]
    # A day field restricts if it omits any value, day 0 included. If both restrict, a day may match either.
    restricts = {DAY_OF_MONTH: len(values[2]) < 32, DAY_OF_WEEK: len(values[4]) < 7}
    either = all(restricts.values())
    rewritten = []
    for field, text, numbers in zip(_FIELDS, texts, values, strict=True):
        wanted = tuple(sorted(number for number in numbers if number >= field.low))
        if not restricts.get(field, True):
            rewritten.append("*")
        elif _parses_as(field, text, wanted) and not (either and field in restricts and text.startswith("*")):
            rewritten.append(text)
        else:
            rewritten.append(",".join(map(str, wanted)) or "0")
    return rewritten


def _busybox_values(field: CronField, text: str) -> set[int]:
    """Return a field's values as in BusyBox: ranges wrap around, and days of the month start at 0."""
    low = 0 if field is DAY_OF_MONTH else field.low
    cycle = list(range(low, 7 if field is DAY_OF_WEEK else field.high + 1))
    numbers: set[int] = set()
    for item in text.split(","):
        if not (found := _BUSYBOX_ITEM.fullmatch(item)):
            raise field.error("BusyBox reads only forms such as *, 5, mon, 1-5, 1,3,5 and */2.")
        first = field.number(found[1]) if found[1] else cycle[0]
        last = field.number(found[2]) if found[2] else first if found[1] else cycle[-1]
        if first not in cycle or last not in cycle:
            raise field.error("BusyBox does not read 7 as Sunday. Write 0 for Sunday, or * for every day.")
        span = (cycle * 2)[first - low :][: (last - first) % len(cycle) + 1]
        numbers.update(span[:: int(found[3] or 1)])
    return numbers


def _parses_as(field: CronField, text: str, numbers: tuple[int, ...]) -> bool:
    with suppress(ScheduleError):
        return parse_field(field, text.lower()).numbers == numbers
    return False
