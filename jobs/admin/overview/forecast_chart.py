"""The forecast, laid out so that its crowded minutes stand out."""

from datetime import datetime, timedelta

from jobs.monitoring.forecast import Forecast
from runs.admin.common.charts import Bar, Chart

_MINUTES_A_BAR = 15
_BUSIEST = 4
# A minute is hot with this many times the day's mean, and at least this many runs above it.
_HOT_FACTOR, _HOT_EXCESS = 2, 10


class ForecastChart:
    def __init__(self, forecast: Forecast) -> None:
        self.estimated = forecast.estimated
        self.minutes = [
            (forecast.start + timedelta(minutes=index), round(runs))
            for index, runs in enumerate(forecast.per_minute)
        ]
        self.total = round(sum(forecast.per_minute))
        mean = self.total / len(self.minutes)
        self.threshold = max(_HOT_FACTOR * mean, mean + _HOT_EXCESS)
        hot = sorted((m for m in self.minutes if m[1] >= self.threshold), key=lambda minute: -minute[1])
        self.hot = [(f"{time:%H:%M}", runs) for time, runs in hot[:_BUSIEST]]
        self.more_hot = max(len(hot) - _BUSIEST, 0)

    @property
    def chart(self) -> Chart:
        """Each bar is the busiest minute of a quarter of an hour, as a mean would hide it."""
        quarters: dict[datetime, tuple[datetime, int]] = {}
        for time, runs in self.minutes:
            quarter = time - timedelta(minutes=time.minute % _MINUTES_A_BAR)
            if quarter not in quarters or runs > quarters[quarter][1]:
                quarters[quarter] = time, runs
        when, most = max(self.minutes, key=lambda minute: minute[1])
        return Chart(
            f"Runs due a minute in the next 24 hours. The busiest is {when:%H:%M} UTC, with {most:,}.",
            [
                Bar(
                    f"{time:%H:%M} UTC: {runs:,} due", {"hot" if runs >= self.threshold else "expected": runs}
                )
                for time, runs in quarters.values()
            ],
            {index: f"{q:%H:%M}" for index, q in enumerate(quarters) if not q.minute and q.hour % 6 == 0},
        )
