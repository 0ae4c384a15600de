"""Replacing a worker in a container, with the shipped entry point, hook and script."""

import signal
from contextlib import closing

import pytest

from tests.acceptance.deploy.containers import Container, Docker, require_containers
from tests.acceptance.deploy.helpers import DEPLOY, pod
from tests.support.fleet import ended, enqueue, history
from tests.support.waiting import wait_for

(WORKER,) = pod("worker")["containers"]


@pytest.fixture(autouse=True)
def _containers(deployment):
    require_containers()
    # So that SIGTERM, in place of a drain, would interrupt a run at once.
    deployment.env["TICKBOOK_SHUTDOWN_SECONDS"] = "0"


def start_pod(deployment):
    container = Container(deployment, [*WORKER["command"], *WORKER["args"]])
    wait_for(container.alive_file.exists, 60)
    return container


def begin(deployment, script, **fields):
    """Return a run of that script, once it has begun."""
    target = {"type": "command", "command": f"touch begun; {script}", "cwd": str(deployment.folder)}
    run = enqueue(target, **fields)
    wait_for((deployment.folder / "begun").exists, 60)
    return run


def until(file):
    return f"until [ -e {file} ]; do sleep 0.1; done"


def quick_run():
    return history(ended(enqueue({"type": "command", "command": "true"})))


def test_the_kubernetes_hook_lets_a_run_and_its_background_processes_finish(deployment):
    old = start_pod(deployment)
    run = begin(deployment, f"({until('uploaded')}; touch done) >/dev/null 2>&1 & {until('go')}")
    start_pod(deployment)
    hook = old.exec(WORKER["lifecycle"]["preStop"]["exec"]["command"])
    old.process.wait_for_log("Draining")
    assert quick_run() == ["succeeded", "succeeded"]

    (deployment.folder / "go").touch()
    assert history(ended(run)) == ["succeeded", "succeeded"]
    old.process.wait_for_log("that commands left running")
    assert hook.running  # Kubernetes sends SIGTERM when the hook returns.
    old.signal(signal.SIGUSR1)
    (deployment.folder / "uploaded").touch()
    assert old.process.wait() == 0
    assert (deployment.folder / "done").exists()


def test_sigterm_to_a_container_waits_for_a_run_with_one_attempt_but_not_for_a_daemon(deployment):
    container = start_pod(deployment)
    run = begin(deployment, f"sleep 600 >/dev/null 2>&1 & {until('go')}", max_attempts=1)
    container.signal(signal.SIGTERM)
    container.process.wait_for_log("Stopping")
    (deployment.folder / "go").touch()
    assert container.process.wait() == 0
    assert history(run) == ["succeeded", "succeeded"]


def test_the_compose_script_drains_the_old_workers_once_the_new_are_ready(deployment, tmp_path):
    with closing(Docker(deployment, tmp_path)) as docker:
        docker.scale(1)
        run = begin(deployment, until("go"))
        script = deployment.spawn([DEPLOY / "compose-replace-workers"], env={"PATH": docker.path})
        script.wait_for_log("The new workers are ready")
        assert docker.ready_at_each_kill == [{"worker-0", "worker-1"}]
        docker.containers["worker-0"].process.wait_for_log("Draining")
        assert quick_run() == ["succeeded", "succeeded"]

        (deployment.folder / "go").touch()
        assert script.wait() == 0
        assert history(run) == ["succeeded", "succeeded"]
        assert list(docker.containers) == ["worker-1"]
