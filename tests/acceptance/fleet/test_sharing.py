"""Teams that share real workers, set up through the REST API."""

from datetime import timedelta

import pytest

from jobs.scheduler.due import fire_due
from runs.db import clock
from tests.support.api_client import Api, create_token, definition
from tests.support.fleet import SHORT_LEASE, kill
from tests.support.receiver import Receiver
from tests.support.recording_targets import RecordingHttpTarget
from tests.support.waiting import wait_for

pytestmark = pytest.mark.both_databases


@pytest.fixture
def api(fleet):
    api = Api(create_token("root", "--superuser"))
    for team in ("busy", "quiet"):
        api.put(f"teams/{team}/", {}, 201)
    return api


def start_runs(api, recorder, team, count=1, **fields):
    """Create a job that does not fire during the test, and ask for runs of it. Return their ids."""
    tomorrow = (clock.now() + timedelta(days=1)).isoformat()
    job = api.job(team=team, target=recorder.target, run_at=tomorrow, **fields)
    return [api.post(f"jobs/{job['id']}/run/", status=201)["id"] for _ in range(count)]


def outcomes(api, run_id):
    """Wait until the run has finished, and return the outcome of each attempt."""
    wait_for(lambda: api.get(f"runs/{run_id}/")["finished_at"], 60, f"the end of run {run_id}")
    return [attempt["outcome"] for attempt in api.get(f"runs/{run_id}/")["attempts"]]


def test_two_workers_share_a_key_and_a_quota(fleet, api):
    api.put("teams/capped/", {"max_running": 2}, 201)
    keyed, capped, limit = fleet.command(0.05), fleet.command(0.05), {"key": "partner", "max_running": 2}
    runs = []
    for queue in ("east", "west"):  # Each has one of the workers.
        fleet.worker("--queues", queue)
        runs += start_runs(api, keyed, "busy", queue=queue, limit=limit)
        runs += start_runs(api, capped, "capped", queue=queue)
    keyed.wait_for(2)
    capped.wait_for(2)

    for queue in ("east", "west"):
        runs += start_runs(api, keyed, "busy", 3, queue=queue, limit=limit)
        runs += start_runs(api, capped, "capped", 3, queue=queue)
        # These come later, so each worker has passed over the held runs when they end.
        for team, key in [("busy", "other"), ("quiet", "partner")]:
            (free,) = start_runs(api, fleet.command().open(), team, queue=queue, limit=limit | {"key": key})
            assert outcomes(api, free) == ["succeeded"]
    assert sorted(api.ids("runs/?status=running")) == runs[:4]
    keys = [
        (key["team"], key["key"], key["running"], key["waiting"]) for key in api.get("limits/")["results"]
    ]
    assert keys == [("busy", "partner", 2, 6)]

    keyed.open()
    capped.open()
    assert [outcomes(api, run) for run in runs] == [["succeeded"]] * 16
    for recorder in (keyed, capped):
        assert {start.lock_number for start in recorder.starts} == {0, 1}


def test_a_killed_worker_gives_back_its_share_of_a_key_and_a_quota(fleet, api):
    api.put("teams/capped/", {"max_running": 1}, 201)
    limits = {"busy": {"key": "partner", "max_running": 1}, "capped": None}
    recorders = {team: fleet.command() for team in limits}
    runs = [start_runs(api, recorders[team], team, 2, limit=limits[team], max_attempts=1) for team in limits]
    doomed = fleet.worker(env=SHORT_LEASE | {"TICKBOOK_MAX_LEASE_SECONDS": 4})
    for recorder in recorders.values():
        recorder.wait_for()
    fleet.worker()

    kill(doomed)

    for recorder, (first, second) in zip(recorders.values(), runs, strict=True):
        assert [(start.run_id, start.lock_number) for start in recorder.wait_for(2)] == [
            (first, 0),
            (second, 0),
        ]
        recorder.open()
        assert (outcomes(api, first), outcomes(api, second)) == (["lost"], ["succeeded"])


def test_a_lone_team_gets_all_the_slots_of_a_small_worker(fleet):
    api, recorder = Api(create_token("root", "--superuser")), fleet.command()
    for _ in range(4):
        start_runs(api, recorder, "default")
    fleet.worker("--concurrency", "4")
    assert {start.lock_number for start in recorder.wait_for(4)} == {0, 1, 2, 3}


@pytest.mark.parametrize("flags", [(), ("--concurrency", "4")], ids=["default slots", "four slots"])
@pytest.mark.parametrize(
    ("kind", "team", "count"),
    [("http", "busy", 400), ("http", "quiet", 400), ("command", "busy", 1100), ("task", "busy", 40)],
    ids=["hung host", "own hung host", "long commands", "long tasks"],
)
def test_a_quiet_team_starts_its_runs_beside_runs_that_do_not_end(fleet, api, kind, team, count, flags):
    with Receiver() as hung_host:
        endless = {
            "http": RecordingHttpTarget(hung_host, "/").target,
            "command": {"type": "command", "command": ["sleep", "600"]},
            "task": fleet.task().target,
        }[kind]
        # With a higher priority, these take every slot that they may before the quiet team gets one.
        job = definition(team=team, target=endless, run_at=clock.now().isoformat(), priority=10)
        api.post("jobs/bulk/", [job] * count)
        wait_for(lambda: not fire_due(clock.now()))
        fleet.worker(*flags)
        wait_for(lambda: api.ids("runs/?status=running"), 60, "the first of the endless runs")

        quiet = getattr(fleet, kind)().open()
        for _ in range(2):
            assert [outcomes(api, run) for run in start_runs(api, quiet, "quiet", 2)] == [["succeeded"]] * 2
        assert api.ids("runs/?status=waiting"), "The endless runs did not fill the worker."
