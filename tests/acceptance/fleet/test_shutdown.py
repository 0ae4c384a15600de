"""What SIGTERM, SIGUSR1 and the drain route do to a worker."""

import signal

import pytest

from jobs import operations as job_operations
from runs.models import Process
from runs.queue import operations
from tests.support.fleet import caller, ended, enqueue, history, pid_of, stop
from tests.support.processes import descendants, living
from tests.support.waiting import wait_for

pytestmark = pytest.mark.postgres


def test_sigterm_stops_claims_and_lets_runs_finish_until_a_second_signal(fleet):
    finishing, endless = fleet.each_kind(), fleet.command()
    runs = [enqueue(recorder.target) for recorder in finishing]
    unfinished = enqueue(endless.target)
    worker = fleet.worker(env={"TICKBOOK_SHUTDOWN_SECONDS": 600})
    for recorder in (*finishing, endless):
        recorder.wait_for()

    worker.signal(signal.SIGTERM)
    worker.wait_for_log("Stopping")
    too_late = fleet.http().open()
    unclaimed = enqueue(too_late.target)
    for recorder, run in zip(finishing, runs, strict=True):
        recorder.open()
        assert history(ended(run)) == ["succeeded", "succeeded"]
    assert history(unfinished) == ["running", "under way"]

    stop(worker)
    assert history(unfinished) == ["waiting", "interrupted"]
    assert history(unclaimed) == ["waiting"]
    assert not too_late.starts


def test_runs_that_outlast_the_grace_are_interrupted_and_restart_elsewhere_without_using_an_attempt(fleet):
    recorders = fleet.each_kind()
    runs = [enqueue(recorder.target, max_attempts=2, backoff_seconds=600) for recorder in recorders]
    leaving = fleet.worker(env={"TICKBOOK_SHUTDOWN_SECONDS": 0.5})
    for recorder in recorders:
        recorder.wait_for()
    children = descendants(leaving.pid)

    stop(leaving)

    assert not living(children)
    assert [history(run) for run in runs] == [["waiting", "interrupted"]] * 3
    successor = fleet.worker()
    for recorder, run in zip(recorders, runs, strict=True):
        recorder.open()
        run = ended(run)
        assert (history(run), run.attempts_spent) == (["succeeded", "interrupted", "succeeded"], 1)
        assert pid_of(run.attempts[1]) == successor.pid
        assert [start.idempotency_key for start in recorder.starts] == [str(run.idempotency_key)] * 2


def test_sigterm_waits_for_runs_that_would_not_be_retried(fleet):
    recorders = [fleet.command() for _ in range(4)]
    repeatable, one_attempt, job_cancelled, endless = (
        enqueue(recorder.target, max_attempts=attempts)
        for recorder, attempts in zip(recorders, [3, 1, 3, 1], strict=True)
    )
    worker = fleet.worker(env={"TICKBOOK_SHUTDOWN_SECONDS": 3})
    for recorder in recorders:
        recorder.wait_for()
    job_operations.cancel(caller(), job_cancelled.job_id)

    worker.signal(signal.SIGTERM)
    worker.wait_for_log("which would not be tried again")
    worker.signal(signal.SIGUSR1)  # It neither undoes the first signal nor counts as a second.
    wait_for(lambda: history(repeatable) == ["waiting", "interrupted"], 60)
    for recorder, run in zip(recorders[1:3], (one_attempt, job_cancelled), strict=True):
        recorder.open()
        assert history(ended(run)) == ["succeeded", "succeeded"]

    stop(worker)
    assert history(endless) == ["failed", "interrupted"]


@pytest.mark.parametrize("asked_by", ["signal", "api"])
def test_a_draining_worker_claims_no_more_and_lets_every_run_finish(fleet, asked_by):
    recorders = fleet.each_kind()
    runs = [enqueue(recorder.target) for recorder in recorders]
    worker = fleet.worker(env={"TICKBOOK_SHUTDOWN_SECONDS": 0})
    for recorder in recorders:
        recorder.wait_for()

    if asked_by == "signal":
        worker.signal(signal.SIGUSR1)
        wait_for(lambda: Process.objects.get().draining)
    else:
        operations.drain(caller(), Process.objects.get().name)
    unclaimed = enqueue(fleet.http().open().target)
    worker.wait_for_log(f"Draining. Waiting for runs {', '.join(str(run.pk) for run in runs)}.")
    seen_at = Process.objects.get().seen_at
    wait_for(lambda: Process.objects.get().seen_at > seen_at, 60, "its next heartbeat")
    for recorder in recorders:
        recorder.open()

    assert worker.wait() == 0
    assert [history(run) for run in runs] == [["succeeded", "succeeded"]] * 3
    assert history(unclaimed) == ["waiting"]
    assert Process.objects.get().stopped


def test_a_stopped_command_has_its_jobs_grace_to_clean_up(fleet, tmp_path):
    wait = "while :; do sleep 0.1; done"
    cleans_up = (
        f"trap 'touch asked; until [ -e go ]; do sleep 0.1; done; touch clean; exit' TERM; touch a; {wait}"
    )
    patient, deaf = (
        enqueue({"type": "command", "command": script, "cwd": str(tmp_path)}, stop_grace_seconds=grace)
        for script, grace in [(cleans_up, 600), (f"trap '' TERM; touch b; {wait}", 3)]
    )
    fleet.worker()
    wait_for(lambda: (tmp_path / "a").exists() and (tmp_path / "b").exists(), 60)
    operations.cancel(caller(), patient.pk)
    wait_for((tmp_path / "asked").exists)
    operations.cancel(caller(), deaf.pk)

    assert ended(deaf).attempts[0].exit_code == -signal.SIGKILL
    (tmp_path / "go").touch()
    assert history(ended(patient)) == ["cancelled", "cancelled"]
    assert (tmp_path / "clean").exists()


def test_a_worker_handles_signals_as_soon_as_it_logs_that_it_is_running(fleet):
    worker = fleet.deployment.start("run_worker")
    while worker.running and "is running" not in worker.log:
        pass  # A pause between polls would hide the gap.
    stop(worker)
