"""The chart of the next 24 hours' fire times, with their peak minutes marked."""

from datetime import datetime, timedelta

from jobs.monitoring.forecast import Forecast
from runs.admin.common.charts import Bar, Chart

_MINUTES_PER_BAR = 15
_MAX_PEAKS_LISTED = 4
# A peak minute has at least this many times the day's mean, and at least this many runs above it.
_PEAK_FACTOR, _PEAK_EXCESS = 2, 10


class ForecastChart:
    def __init__(self, forecast: Forecast) -> None:
        self.estimated = forecast.estimated
        self.minutes = [
            (forecast.start + timedelta(minutes=index), round(runs))
            for index, runs in enumerate(forecast.per_minute)
        ]
        self.total = round(sum(forecast.per_minute))
        mean = self.total / len(self.minutes)
        self.threshold = max(_PEAK_FACTOR * mean, mean + _PEAK_EXCESS)
        peaks = sorted((m for m in self.minutes if m[1] >= self.threshold), key=lambda minute: -minute[1])
        self.peaks = [(f"{time:%H:%M}", runs) for time, runs in peaks[:_MAX_PEAKS_LISTED]]
        self.more_peaks = max(len(peaks) - _MAX_PEAKS_LISTED, 0)

    @property
    def chart(self) -> Chart:
        """Return a bar for the busiest minute of each quarter hour, since a mean would hide a peak."""
        quarters: dict[datetime, tuple[datetime, int]] = {}
        for time, runs in self.minutes:
            quarter = time - timedelta(minutes=time.minute % _MINUTES_PER_BAR)
            if quarter not in quarters or runs > quarters[quarter][1]:
                quarters[quarter] = time, runs
        when, most = max(self.minutes, key=lambda minute: minute[1])
        bars = [
            Bar(f"{time:%H:%M} UTC: {runs:,} due", {"peak" if runs >= self.threshold else "expected": runs})
            for time, runs in quarters.values()
        ]
        return Chart(
            f"Runs due per minute in the next 24 hours. The busiest is {when:%H:%M} UTC, with {most:,}.",
            bars,
            {index: f"{q:%H:%M}" for index, q in enumerate(quarters) if not q.minute and q.hour % 6 == 0},
        )
