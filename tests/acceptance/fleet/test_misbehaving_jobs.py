"""A misbehaving job, task or schedule does not affect other jobs."""

import re
import sys
from pathlib import Path

import pytest

from jobs.models import Job
from runs.db import clock
from runs.models import Run
from tests.support.api_client import Api, create_token
from tests.support.browser import JOBS, RUNS, Browser
from tests.support.fleet import create, ended, enqueue, history, pid_of, run_now, stop
from tests.support.waiting import wait_for

pytestmark = pytest.mark.both_databases

GIB = 2**30


def task(name, *args):
    return {"type": "python", "task": f"tests.sample_tasks.{name}", "args": list(args)}


def shell(command):
    return {"type": "command", "command": command}


def only_attempt(run, status):
    assert history(ended(run)) == [status, status]
    return ended(run).attempts[0]


def peak_memory(process):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])


def test_bad_output_and_bad_tasks_do_not_affect_other_runs_or_the_worker(fleet, tmp_path):
    (tmp_path / "unimportable.py").write_text("import a_package_that_was_removed\n")
    neighbours = fleet.each_kind()
    under_way = [enqueue(recorder.target) for recorder in neighbours]
    worker = fleet.worker(
        env={"PYTHONPATH": tmp_path, "TICKBOOK_TASK_MODULES": "tests.sample_tasks,unimportable"}
    )
    for recorder in neighbours:
        recorder.wait_for()

    # It was sound when the job was made.
    stale = create(task("noop"), max_attempts=1)
    Job.objects.filter(pk=stale.pk).update(
        target_json=stale.target_json.replace("tests.sample_tasks", "unimportable")
    )
    failing, healthy = [(run_now(stale), "a_package_that_was_removed")], []
    for target, cause in [
        (task("hard_exit", 37), "37"),
        (task("segfault"), "SIGSEGV"),
        *((task("not_json", kind), "as JSON") for kind in ("object", "nan", "nul", "surrogate", "loop")),
    ]:
        failing.append((enqueue(target, max_attempts=1), cause))
        healthy.append(enqueue(task("say", "fine")))
    garbled = [enqueue(shell(r"printf 'a\000\377'")), enqueue(task("every_stream"))]

    for run, cause in failing:
        assert cause in only_attempt(run, "failed").error
    for run in healthy:
        assert only_attempt(run, "succeeded").output == "fine\n"
    for run in garbled:
        assert "\ufffd\ufffd" in only_attempt(run, "succeeded").output
    for recorder, run in zip(neighbours, under_way, strict=True):
        recorder.open()
        assert pid_of(only_attempt(run, "succeeded")) == worker.pid
    stop(worker)


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the worker's memory from /proc.")
def test_a_gigabyte_of_output_does_not_pass_into_the_workers_memory(fleet):
    worker = fleet.worker()
    only_attempt(enqueue(task("noisy", 1)), "succeeded")
    before = peak_memory(worker)

    floods = [shell(f"echo first; yes | head -c {GIB}; printf '\\nlast\\n'"), task("noisy", 1024)]
    for run in [enqueue(target) for target in floods]:
        output = only_attempt(run, "succeeded").output
        assert output.startswith("first\n")
        assert output.endswith("\nlast\n")
        assert f"{GIB + 12 - 2 * 32 * 1024:,} bytes left out" in output
    assert peak_memory(worker) - before < GIB / 20


def test_a_job_that_always_kills_its_worker_ends_as_failed(fleet, tmp_path):
    victim = tmp_path / "pid"
    deadly = shell(f"until [ -s {victim} ]; do sleep 0.01; done; p=$(cat {victim}); rm {victim}; kill -9 $p")
    deadly["command"] += "; sleep 600"  # so that it cannot end, and be reported, before its worker does
    run = enqueue(deadly, max_attempts=2)
    for _ in range(2):
        worker = fleet.worker(env={"TICKBOOK_LEASE_SECONDS": 3})
        victim.write_text(str(worker.pid))
        assert worker.wait() == -9

    survivor = fleet.worker()
    assert history(ended(run)) == ["failed", "lost", "lost"]
    assert pid_of(only_attempt(enqueue(shell("true")), "succeeded")) == survivor.pid


def test_a_schedule_that_no_longer_parses_pauses_its_job_which_can_still_be_managed(fleet, admin_client):
    api, console = Api(create_token("root", "--superuser")), Browser(admin_client)
    sound = {"cron": "0 0 1 1 *", "timezone": "Europe/Paris"}

    def broken(damage):
        job = api.job(**sound, target=shell("true"))["id"]
        Job.objects.filter(pk=job).update(**damage, next_run_at=clock.now())
        return job

    def manage(damage, wait):
        edited, paused, cancelled, deleted = jobs = [broken(damage) for _ in range(4)]
        for job in jobs:
            wait(job)
        assert set(jobs) <= set(api.ids("jobs/")) & set(console.open(JOBS).rows)
        for page in ("", "change/", "pause/", "backfill/", "delete/"):
            assert console.open(f"{JOBS}{edited}/{page}").status == 200, page
        run = api.post(f"jobs/{edited}/run/", status=201)["id"]
        assert run in console.open(RUNS).rows
        assert console.open(f"{RUNS}{run}/").status == 200

        assert api.post(f"jobs/{paused}/pause/", {"reason": "Why"})["pause_reason"] == "Why"
        assert api.post(f"jobs/{paused}/resume/", status=400).keys() == damage.keys()
        assert api.post(f"jobs/{cancelled}/cancel/")["status"] == "cancelled"
        api.delete(f"jobs/{deleted}/")
        api.patch(f"jobs/{edited}/", sound)
        assert api.post(f"jobs/{edited}/resume/")["next_run_at"].endswith("-12-31T23:00:00Z")

    def until_paused(job):
        assert "cannot be computed" in wait_for(lambda: api.get(f"jobs/{job}/")["pause_reason"])

    damages = [{"cron": "61 * * * *"}, {"timezone": "Atlantis/Capital"}]
    for damage in damages:
        manage(damage, wait=lambda job: None)  # before any scheduler has come upon it

    ahead = [broken(damage) for damage in damages]
    neighbour = create(shell("true"), run_at=clock.now())
    fleet.start(schedulers=1, workers=1)
    only_attempt(wait_for(Run.objects.filter(job_id=neighbour.pk).first), "succeeded")
    for job in ahead:
        until_paused(job)
    for damage in damages:
        manage(damage, wait=until_paused)
