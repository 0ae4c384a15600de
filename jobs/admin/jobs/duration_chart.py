"""The chart of how long a job's latest runs took."""

from datetime import tzinfo
from statistics import median

from django.db.models import F, OuterRef, Subquery
from django.urls import reverse

from runs.admin.common.charts import Bar, Chart
from runs.db.paging import newest_first
from runs.formats.humanize import span
from runs.models import Attempt, Run

_MAX_RUNS = 60
_MIN_BARS = 20  # Empty bars fill up to this, or a job's first run would be as wide as the page.
_SCALE_TOPS = (
    *(0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 4, 6, 10, 20, 30, 40),
    *(60 * minutes for minutes in (1, 2, 4, 6, 10, 20, 30, 40)),
    *(3600 * hours for hours in (1, 2, 4, 6, 12, 24, 48, 96)),
)


def duration_chart(job_id: int, zone: tzinfo) -> Chart | None:
    """Return a bar for each run's last attempt, since waits between attempts would dwarf the work."""
    last = Attempt.objects.filter(run_id=OuterRef("pk"), number=OuterRef("attempt"))
    length = Subquery(last.annotate(length=F("finished_at") - F("started_at")).values("length"))
    runs = newest_first(Run.objects.all(), job_id)
    rows = runs.values_list("pk", "status", "finished_at", length)[:_MAX_RUNS]
    ended = [
        (pk, status, at, took.total_seconds()) for pk, status, at, took in rows if at and took is not None
    ]
    ended.reverse()
    if not ended:
        return None
    bars = [
        Bar(
            f"Run {pk} {status} after {span(took)}",
            {status: max(took, 1e-6)},
            reverse("admin:tickbook_runs_run_change", args=[pk]),
        )
        for pk, status, _, took in ended
    ]
    lengths = [took for *_, took in ended]
    summary = f"Median {span(median(lengths))}, longest {span(max(lengths))}, latest {span(lengths[-1])}."
    labelled = {0, len(ended) - 1} if len(ended) >= _MIN_BARS else {0}
    labels = {index: f"{ended[index][2].astimezone(zone):%b %d %H:%M %Z}" for index in sorted(labelled)}
    return Chart(summary, bars + [Bar("", {})] * (_MIN_BARS - len(bars)), labels, span, _SCALE_TOPS)
