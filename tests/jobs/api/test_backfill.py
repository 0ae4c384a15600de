import pytest

from jobs.models import Job
from tests.support.stepping import at

PAST = {"start": "2026-12-31T23:57:00Z", "end": "2026-12-31T23:59:00Z"}


def test_backfill_includes_both_ends_and_runs_no_time_twice(api, world, stores_nothing):
    job = api.job()
    url = f"jobs/{job['id']}/backfill/"
    with stores_nothing():
        assert api.post(url, PAST | {"dry_run": True}) == {"count": 3}
    assert api.post(url, PAST) == {"count": 3}
    assert world.work() == [-180, -120, -60]
    assert api.post(url, PAST) == {"count": 0}
    assert api.actions(job) == ["created", "backfilled"]


def test_pruned_history_needs_force(api):
    url = f"jobs/{api.job()['id']}/backfill/"
    Job.objects.update(pruned_until=at(-100))
    assert "force" in api.post(url, PAST, 400)["start"][0]
    assert api.post(url, PAST | {"force": True}) == {"count": 3}


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ({}, ["start", "end"]),
        (PAST | {"end": "2027-01-02T00:00:00Z"}, ["end"]),
        (PAST | {"end": "2026-01-01T00:00:00Z"}, ["end"]),
        (PAST | {"start": "2020-01-01T00:00:00Z"}, ["end"]),
        (PAST | {"dryrun": True}, ["dryrun"]),
    ],
)
def test_invalid_input_stores_nothing(api, stores_nothing, body, fields):
    url = f"jobs/{api.job()['id']}/backfill/"
    with stores_nothing():
        assert list(api.post(url, body, 400)) == fields
