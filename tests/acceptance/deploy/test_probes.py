"""The Kubernetes manifests' own commands and probes, on real processes."""

import os
import signal
import subprocess
import time

from runs.loop.alive_file import AliveFile
from tests.acceptance.deploy import helpers
from tests.support.fleet import stop
from tests.support.waiting import wait_for


def container(name):
    return helpers.pod(name)["containers"][0]


class Pod:
    def __init__(self, site, name):
        self.file = site.folder / name
        self._env = site.env | {"TICKBOOK_ALIVE_FILE": str(self.file)}
        self.file.touch()  # as an earlier container left it
        self.age()
        # Skip the tickbook-worker script, so that SIGSTOP reaches the worker itself.
        args = container(name)["args"]
        if args[0] == "tickbook-worker":
            self.file.unlink()
            args = ["tickbook", "run_worker", *args[1:]]
        self.process = site.spawn(args, env=self._env)

    def age(self):
        os.utime(self.file, (time.time() - 190,) * 2)

    def passes(self, probe):
        command = container("every-loop")[f"{probe}Probe"]["exec"]["command"]
        return subprocess.run(command, env=self._env).returncode == 0


def test_liveness_fails_for_a_stuck_loop_and_not_for_a_database_that_is_down(site, cluster):
    site.env["DATABASE_URL"] = cluster.url()
    assert site.spawn(container("migrate")["args"]).wait(120) == 0
    cluster.stop()
    pods = [Pod(site, "scheduler"), Pod(site, "worker")]
    for pod in pods:
        pod.process.wait_for_log("Waiting for the database")
        assert pod.passes("liveness")
        assert not pod.passes("readiness")

    cluster.start()
    wait_for(lambda: all(pod.passes("readiness") for pod in pods), 60)
    cluster.stop()
    for pod in pods:
        pod.process.wait_for_log("The database failed")
        pod.process.signal(signal.SIGSTOP)
        os.waitpid(pod.process.pid, os.WUNTRACED)
        pod.age()
        assert not pod.passes("liveness")
        pod.process.signal(signal.SIGCONT)
    wait_for(lambda: all(pod.passes("liveness") for pod in pods))
    stop(*(pod.process for pod in pods))


def test_the_alive_file_is_touched_once_a_second_and_a_failure_is_logged_once(
    settings, tmp_path, monkeypatch, caplog
):
    settings.TICKBOOK_ALIVE_FILE = file = tmp_path / "later/alive"
    alive = AliveFile()

    def touch_at(moment):
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda: moment)
            alive.touch()
        return file.exists()

    assert not touch_at(1)
    assert not touch_at(2)
    assert caplog.text.count(f"cannot touch {file}: No such file") == 1
    file.parent.mkdir()
    assert not touch_at(2.5)
    assert touch_at(3)
