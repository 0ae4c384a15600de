"""How the runs of the last hour ended, and how promptly the latest began."""

from datetime import datetime
from functools import cached_property

from runs.admin.common.charts import Bar, Chart
from runs.formats.humanize import span
from runs.metrics import LAG_BOUNDS, Counts, Measure
from runs.models.states import Status

Minutes = list[tuple[datetime, Counts]]  # oldest first; the last is under way

RECENT_MINUTES = 5
_OUTCOMES = (Status.SUCCEEDED, Status.FAILED, Status.CANCELLED, Status.SKIPPED)


class Activity:
    def __init__(self, minutes: Minutes) -> None:
        self.rows = [(start, _outcomes(counts)) for start, counts in minutes]
        self.totals = {name.value: sum(row[name] for _, row in self.rows) for name in _OUTCOMES}
        self.recent = sum((counts for _, counts in minutes[-RECENT_MINUTES:]), Counts())

    @property
    def last_minute(self) -> int:
        """The runs that ended in the last whole minute."""
        outcomes = self.rows[-2][1]
        return sum(outcomes.values()) - outcomes[Status.SKIPPED]

    @property
    def recently_failed(self) -> int:
        return _outcomes(self.recent)[Status.FAILED]

    @cached_property
    def lags(self) -> list[str]:
        """The median and the 99th percentile, or nothing if no run began."""
        lags = (self.recent.lag_quantile(share) for share in (0.5, 0.99))
        return [f"{'over ' * (lag >= LAG_BOUNDS[-2])}{span(lag)}" for lag in lags if lag is not None]

    @property
    def table(self) -> list[tuple[str, list[str]]]:
        """Newest first."""
        return [(f"{start:%H:%M}", [f"{n:,}" for n in row.values()]) for start, row in reversed(self.rows)]

    @cached_property
    def chart(self) -> Chart:
        return Chart(
            f"Runs a minute by outcome. In the last hour: {_in_words(self.totals)}.",
            [Bar(f"{start:%H:%M} UTC: {_in_words(row)}", row) for start, row in self.rows],
            {index: f"{start:%H:%M}" for index, (start, _) in enumerate(self.rows) if start.minute % 15 == 0},
        )


def _outcomes(counts: Counts) -> dict[str, int]:
    ended = counts.of(Measure.ENDED) | {Status.SKIPPED: counts.total(Measure.SKIPPED)}
    return {name.value: int(ended.get(name, 0)) for name in _OUTCOMES}


def _in_words(outcomes: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in outcomes.items() if count) or "no runs"
