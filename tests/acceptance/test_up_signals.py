"""What `up` does with signals while its workers have runs."""

import signal

import pytest

from runs.models import Queue, Run
from tests.acceptance.test_up import pids, start_up
from tests.support.deployment import get, refusal
from tests.support.fleet import ended, enqueue, history
from tests.support.processes import descendants, living
from tests.support.waiting import wait_for

TASK = """
from django_tasks import task

@task
def answer():
    return {!r}
"""


def start_busy(deployment, **fields):
    """Return `up` and its run, which ends when the file `go` appears."""
    script = "touch begun; until [ -e go ]; do sleep 0.1; done"
    run = enqueue({"type": "command", "command": script, "cwd": str(deployment.folder)}, **fields)
    up = start_up(deployment, TICKBOOK_SHUTDOWN_SECONDS=0)
    wait_for((deployment.folder / "begun").exists, 60)
    return up, run


@pytest.mark.parametrize(("number", "attempts"), [(signal.SIGUSR1, 3), (signal.SIGTERM, 1)])
def test_a_new_up_takes_over_while_the_old_one_finishes_its_run(deployment, number, attempts):
    old, run = start_busy(deployment, max_attempts=attempts)
    old.signal(number)
    wait_for(lambda: not living(pids(old, "web") + pids(old, "scheduler")), 60)

    new = start_up(deployment, bind=old.url.removeprefix("http://"))
    assert get(f"{new.url}/healthz")[0] == 200
    assert history(ended(enqueue({"type": "command", "command": "true"}))) == ["succeeded", "succeeded"]
    assert history(run) == ["running", "under way"]

    (deployment.folder / "go").touch()
    assert old.wait() == 0
    assert history(run) == ["succeeded", "succeeded"]
    assert len(pids(old, "worker 1")) == 1


def test_sigterm_during_a_drain_interrupts_a_run_that_will_be_tried_again(deployment):
    up, run = start_busy(deployment)
    up.signal(signal.SIGUSR1)
    up.wait_for_log("Draining")
    up.signal(signal.SIGTERM)
    assert up.wait() == 0
    assert history(run) == ["waiting", "interrupted"]


def test_sigusr2_gives_tasks_the_new_code_and_restarts_nothing(deployment):
    module = deployment.folder / "reloaded.py"
    module.write_text(TASK.format("old"))
    up = start_up(deployment, TICKBOOK_TASK_MODULES="reloaded")
    enqueue_it = "from reloaded import answer; answer.enqueue()"

    def result():
        deployment.run("shell", "-c", enqueue_it, env={"TICKBOOK_TASK_MODULES": "reloaded"})
        return ended(Run.objects.latest("id")).result

    assert "old" in str(result())
    assert get(f"{up.url}/healthz")[0] == 200
    web_workers = descendants(pids(up, "web")[0])
    module.write_text(TASK.format("newer"))
    up.signal(signal.SIGUSR2)
    wait_for(lambda: not living(web_workers), 60)
    assert "newer" in str(result())
    assert get(f"{up.url}/healthz")[0] == 200
    assert "starting it again" not in up.log


def test_the_workers_serve_a_dedicated_queue_that_is_named(deployment):
    Queue.objects.create(name="web1", dedicated=True)
    runs = [enqueue({"type": "command", "command": "true"}, queue=queue) for queue in ("web1", "other")]
    start_up(deployment, "--queues", "*,web1")
    assert [ended(run).status for run in runs] == ["succeeded", "succeeded"]


def test_a_bad_queue_name_gives_a_one_line_error_before_anything_is_created(fresh_install):
    assert "is not the name of a queue" in refusal(fresh_install.run("up", "--queues=a b", check=False))
    assert not list(fresh_install.folder.iterdir())
