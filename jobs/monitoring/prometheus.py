"""The fleet's metrics. All are read from the database, so any web process gives the same answer."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from django.db.models import Count
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from jobs.alerts.outbox import PENDING
from jobs.monitoring import health
from runs import metrics
from runs.db import clock
from runs.loop import presence
from runs.metrics import Counts, Measure
from runs.metrics.queue_depth import QueueDepth, queue_depths
from runs.models import Incident, Queue
from runs.models.states import ProcessRole, Reason, Status, Trigger, Trouble
from runs.protocol import Outcome

_ENDS = [Status.SUCCEEDED.value, Status.FAILED.value, Status.CANCELLED.value]
_SKIPS = [reason for reason in Reason.values if reason not in (Reason.REPLACED, Reason.RESCHEDULED)]
# Each label is there from the start: Prometheus takes the first value of a series for no increase.
_COUNTERS = (
    ("runs_created", "Runs recorded, skipped ones too.", Measure.CREATED, "trigger", Trigger.values),
    ("runs_finished", "Runs that ended, but for skipped ones.", Measure.ENDED, "status", _ENDS),
    ("attempts", "Attempts that ended.", Measure.ATTEMPTS, "outcome", [*map(str, Outcome)]),
    ("skips", "Fire times that were not executed.", Measure.SKIPPED, "reason", _SKIPS),
)


class FleetCollector(Collector):
    def collect(self) -> Iterable[Metric]:
        now, totals = clock.now(), {"default": Counts()} | metrics.totals()
        return [*_history(totals), *_queues(totals, now), *_scheduling(now)]


def _history(totals: Mapping[str, Counts]) -> Iterator[Metric]:
    for name, meaning, measure, label, values in _COUNTERS:
        counter = CounterMetricFamily(f"tickbook_{name}", meaning, labels=["queue", label])
        for queue, counts in totals.items():
            for value, amount in (dict.fromkeys(values, 0.0) | counts.of(measure)).items():
                counter.add_metric([queue, value], amount)
        yield counter
    yield CounterMetricFamily(
        "tickbook_duplicates_prevented",
        "Fire times that a scheduler found to have a run already.",
        sum(counts.total(Measure.DUPLICATES) for counts in totals.values()),
    )
    yield CounterMetricFamily(
        "tickbook_leases_lost",
        "Attempts whose worker died, froze or was cut off.",
        sum(counts.of(Measure.ATTEMPTS).get(Outcome.LOST, 0) for counts in totals.values()),
    )
    lag = HistogramMetricFamily(
        "tickbook_start_lag_seconds", "From when a run could begin until it did.", labels=["queue"]
    )
    for queue, counts in totals.items():
        buckets = [(floatToGoString(bound), within) for bound, within in counts.lags_within()]  # type: ignore[no-untyped-call]
        lag.add_metric([queue], buckets, counts.total(Measure.LAG_SECONDS))
    yield lag


def _queues(names: Iterable[str], now: datetime) -> Iterator[Metric]:
    paused = set(Queue.objects.filter(paused=True).values_list("name", flat=True))
    queues = {name: QueueDepth(name) for name in {*names, *paused}} | {
        d.queue: d for d in queue_depths(None, now)
    }
    for name, meaning, values in (
        ("depth", "Runs that are due and wait for a worker.", {n: d.waiting for n, d in queues.items()}),
        (
            "oldest_age_seconds",
            "For how long the oldest of those has waited.",
            {n: max((now - (d.oldest_at or now)).total_seconds(), 0) for n, d in queues.items()},
        ),
        ("running", "Runs that workers hold.", {n: d.running for n, d in queues.items()}),
        ("workers", "Live workers that serve it.", presence.count_workers(queues, now)),
        ("paused", "1 if it is paused.", {n: int(n in paused) for n in queues}),
    ):
        yield _gauge(f"queue_{name}", meaning, "queue", values)


def _scheduling(now: datetime) -> Iterator[Metric]:
    yield GaugeMetricFamily(
        "tickbook_scheduler_lag_seconds",
        "For how long the longest-due job has waited to be fired.",
        health.scheduler_lag(now).total_seconds(),
    )
    yield GaugeMetricFamily(
        "tickbook_scheduling_healthy", "1 if /healthz/scheduling answers 200.", int(not health.problems(now))
    )
    live = dict(presence.live(now).values_list("role").annotate(n=Count("*")).order_by())
    yield _gauge("processes", "Live processes.", "role", dict.fromkeys(ProcessRole.values, 0) | live)
    troubles = dict(Incident.objects.values_list("trouble").annotate(n=Count("*")).order_by())
    yield _gauge(
        "incidents", "Jobs that are in trouble.", "trouble", dict.fromkeys(Trouble.values, 0) | troubles
    )
    yield GaugeMetricFamily(
        "tickbook_alerts_undelivered",
        "Alerts that could not be sent, and will be tried again.",
        PENDING.exclude(error="").count(),
    )


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"tickbook_{name}", meaning, labels=[label])
    for value, amount in sorted(values.items()):
        gauge.add_metric([value], amount)
    return gauge
