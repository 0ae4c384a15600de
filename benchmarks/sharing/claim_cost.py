"""The time that one claim takes, with the same runs spread over one team or a thousand."""

import statistics
import time
from collections.abc import Iterator

from django.contrib.auth.models import Group

from benchmarks import population, workload
from benchmarks.harness import Figure, Harness
from jobs.scheduler.due import fire_due
from runs import leases
from runs.access.callers import Caller
from runs.db import clock
from runs.leases.choosing import Rotation
from runs.models.states import Kind
from runs.protocol import AttemptResult, Capacity, ClaimRequest, Outcome
from runs.queue.operations import set_quota

_CLAIMS = {1: 200, 16: 100, 1000: 12}  # how many claims are timed, by batch size
_RUNS = 40_000  # No team runs out.


def claim_cost(harness: Harness) -> Iterator[Figure]:
    many = harness.scaled(1000)
    alone, shared = _medians(harness, 1), _medians(harness, many)
    for (quotas, batch), seconds in alone.items():
        title = f"A claim of {batch:,}{' under quotas' if quotas else ''}, with 1 and {many:,} teams, ms"
        other = shared[quotas, batch]
        yield title, f"{seconds * 1000:.1f}, {other * 1000:.1f} ({other / seconds:.2f} times)"


def _medians(harness: Harness, team_count: int) -> dict[tuple[bool, int], float]:
    """Return the seconds that a claim takes, by whether each team has a quota, and by batch size."""
    harness.reset()
    teams = Group.objects.bulk_create(Group(name=f"team-{n}") for n in range(team_count))
    job = {"name": "claimed", "run_at": clock.now(), "misfire_grace_seconds": 3600, "target": workload.NOOP}
    (job_id,) = workload.create([job | {"team": teams[0].name}])
    population.copy_job(job_id, _RUNS - 1, team_id=f"{teams[0].pk} + n % {team_count}")
    while fire_due(clock.now()):
        pass
    medians = {}
    for quotas in (False, True):
        for team in teams if quotas else ():
            set_quota(Caller("benchmark", clock.now()), team.pk, {"max_running": 10_000})
        harness.vacuum()
        rotation = Rotation()
        for batch, claims in _CLAIMS.items():
            medians[quotas, batch] = statistics.median(_time_claim(batch, rotation) for _ in range(claims))
    return medians


def _time_claim(batch: int, rotation: Rotation) -> float:
    """Claim a batch and finish it. Return the seconds that the claim took."""
    request, now = ClaimRequest("benchmark", {"*"}, {Kind.PYTHON: Capacity(batch)}), clock.now()
    began = time.perf_counter()
    claims = leases.claim(request, now, rotation).claims
    seconds = time.perf_counter() - began
    assert len(claims) == batch
    results = [(run.lease(request.worker), AttemptResult(Outcome.SUCCEEDED, 0, 0)) for run in claims]
    leases.finish(results, clock.now(), monotonic_now=0)
    return seconds
