"""The outcomes of the last hour's runs, and the start lag of the most recent ones."""

from datetime import datetime
from functools import cached_property

from runs.admin.common.charts import Bar, Chart
from runs.formats.humanize import span
from runs.metrics.counts import LAG_BOUNDS, Counts, Measure
from runs.models.states import Status

Minutes = list[tuple[datetime, Counts]]  # Oldest first. The last minute is not over yet.

RECENT_MINUTES = 5
_OUTCOMES = (Status.SUCCEEDED, Status.FAILED, Status.CANCELLED, Status.SKIPPED)


class Activity:
    def __init__(self, minutes: Minutes) -> None:
        self.rows = [(start, _outcomes(counts)) for start, counts in minutes]
        self.totals = {name.value: sum(row[name] for _, row in self.rows) for name in _OUTCOMES}
        self.recent = sum((counts for _, counts in minutes[-RECENT_MINUTES:]), Counts())

    @property
    def last_minute(self) -> int:
        """Return how many runs ended in the last whole minute."""
        outcomes = self.rows[-2][1]
        return sum(outcomes.values()) - outcomes[Status.SKIPPED]

    @property
    def recently_failed(self) -> int:
        return _outcomes(self.recent)[Status.FAILED]

    @cached_property
    def lags(self) -> list[str]:
        """Return the median and the 99th percentile of the start lag, or nothing if no run started."""
        lags = (self.recent.lag_quantile(share) for share in (0.5, 0.99))
        return [f"{'over ' * (lag >= LAG_BOUNDS[-2])}{span(lag)}" for lag in lags if lag is not None]

    @property
    def table(self) -> list[tuple[str, list[str]]]:
        """Return each minute and its counts, newest first."""
        return [(f"{start:%H:%M}", [f"{n:,}" for n in row.values()]) for start, row in reversed(self.rows)]

    @cached_property
    def chart(self) -> Chart:
        return Chart(
            f"Runs per minute by outcome. In the last hour: {_describe(self.totals)}.",
            [Bar(f"{start:%H:%M} UTC: {_describe(row)}", row) for start, row in self.rows],
            {index: f"{start:%H:%M}" for index, (start, _) in enumerate(self.rows) if start.minute % 15 == 0},
        )


def _outcomes(counts: Counts) -> dict[str, int]:
    ended = counts.of(Measure.ENDED) | {Status.SKIPPED: counts.total(Measure.SKIPPED)}
    return {name.value: int(ended.get(name, 0)) for name in _OUTCOMES}


def _describe(outcomes: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in outcomes.items() if count) or "no runs"
