"""Real Tickbook processes, started from a test and ended with it."""

import os
import signal
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

from tests.support.waiting import wait_for

MANAGE = [sys.executable, str(Path(__file__).resolve().parents[2] / "manage.py")]


class Process:
    """A background process in a session of its own, with both output streams in `log`."""

    def __init__(self, argv, log_file, **popen):
        self.argv = [str(argument) for argument in argv]
        self._log_file = log_file
        with log_file.open("ab") as log:
            self._popen = subprocess.Popen(
                self.argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True, **popen
            )
        self.pid = self._popen.pid

    @property
    def log(self):
        return self._log_file.read_text(errors="replace")

    @property
    def running(self):
        return self._popen.poll() is None

    def signal(self, number):
        self._popen.send_signal(number)

    def wait(self, timeout=60):
        """Wait for the process to end, and return its exit status."""
        return self._popen.wait(timeout)

    def wait_for_log(self, text, timeout=60):
        wait_for(lambda: not self.running or text in self.log, timeout, f"{text!r} in the log")
        assert text in self.log, f"The process ended without logging {text!r}."

    def end(self):
        if self.running:
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        self.wait()


class Deployment:
    """Starts processes in `folder` with `env`. A call's own `env` overrides it, and None unsets a name."""

    def __init__(self, folder, logs, env):
        self.folder = folder
        self.env = env
        self.processes = []
        self._logs = logs

    def run(self, *args, env=None, check=True, timeout=60, input=""):
        """Run a manage.py command and return its result. With `check`, it must succeed."""
        done = subprocess.run(
            [*MANAGE, *map(str, args)],
            input=input,
            capture_output=True,
            text=True,
            timeout=timeout,
            cwd=self.folder,
            env=self._env(env),
        )
        assert not (check and done.returncode), f"{args} gave {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    def start(self, *args, env=None):
        """Start a manage.py command in the background, and return its process."""
        return self.spawn([*MANAGE, *args], env=env)

    def spawn(self, argv, env=None, **popen):
        log = self._logs / f"{len(self.processes)}.log"
        self.processes.append(Process(argv, log, cwd=self.folder, env=self._env(env), **popen))
        return self.processes[-1]

    def gunicorn(self, env=None):
        """Start the web server on a free port, and return its process, which has a `url`."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            fd = listener.fileno()
            argv = [sys.executable, "-m", "gunicorn", "scheduler_project.wsgi", f"--bind=fd://{fd}"]
            process = self.spawn([*argv, "--threads=4", "--no-control-socket"], env=env, pass_fds=[fd])
            process.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        return process

    def web(self, env=None):
        """Start gunicorn, wait until it answers, and return its base URL without a final slash."""
        url = self.gunicorn(env).url
        get(f"{url}/healthz")  # The port is already open, so this waits for the first worker.
        return url

    def end(self):
        for process in self.processes:
            process.end()
            # pytest shows this only for a test that failed.
            print(f"--- {' '.join(process.argv[1:])} (pid {process.pid})\n{process.log[-20_000:]}")

    def _env(self, changes):
        merged = {**self.env, **(changes or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}


def get(url, **headers):
    """Return the status and the text of the response, after redirects."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        response = opener.open(urllib.request.Request(url, headers=headers), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


def refusal(done):
    """Assert that a command failed with a one-line error, and return that line."""
    assert done.returncode != 0
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr
