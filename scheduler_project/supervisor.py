"""Keeps a fixed set of child processes running until it is told to stop."""

import logging
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from scheduler_project import warden

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_FIRST_DELAY, _LONGEST_DELAY = 0.5, 30.0
_STEADY_SECONDS = 30.0  # A child that lived this long starts its backoff afresh.
_WIND_DOWN_SECONDS = 15.0  # After its grace, a worker still has to end its runs and record that.
_ECHO_SECONDS = 0.2  # make and timeout pass on a signal that the whole group has had already.


@dataclass
class Child:
    name: str
    argv: Sequence[str]
    pass_fds: Sequence[int] = ()
    process: "subprocess.Popen[bytes] | None" = None
    starts_at: float = -math.inf
    delay: float = 0.0


class Supervisor:
    def __init__(self, children: Sequence[Child], env: Mapping[str, str], grace_seconds: float) -> None:
        self._children = children
        self._env = env
        self._grace_seconds = grace_seconds
        self._stop_requests: list[float] = []

    def run(self) -> None:
        signal.signal(signal.SIGINT, self._request_stop)
        signal.signal(signal.SIGTERM, self._request_stop)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
            signal.signal(signal.SIGHUP, self._request_stop)
        self._start_warden()
        try:
            while not self._stop_requests:
                self._tend(time.monotonic())
                time.sleep(_POLL_SECONDS)
            self._stop()
        finally:
            self._warden.communicate()
            # Python drops its handlers while it exits, and a late Ctrl-C would spoil the exit status.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)

    def _request_stop(self, *_: object) -> None:
        now = time.monotonic()
        if not self._stop_requests or now > self._stop_requests[-1] + _ECHO_SECONDS:
            self._stop_requests.append(now)

    def _tend(self, now: float) -> None:
        if self._warden.poll() is not None:
            self._warden.communicate()
            self._start_warden()
        for child in self._children:
            if (status := self._reap(child)) is not None:
                self._back_off(child, now, _ending(status))
            if child.process is None and now >= child.starts_at:
                self._start(child, now)

    def _start(self, child: Child, now: float) -> None:
        child.starts_at = now
        try:
            child.process = subprocess.Popen(
                child.argv,
                env=self._env,
                stdin=subprocess.DEVNULL,
                pass_fds=child.pass_fds,
                start_new_session=True,  # Ctrl-C reaches the supervisor alone.
                # The child reports itself, so there is no instant at which a SIGKILL here would orphan it.
                preexec_fn=lambda: self._tell_warden(os.getpid()),
            )
        except OSError as error:
            self._back_off(child, now, f"could not be started ({error.strerror})")
        else:
            logger.info("Started %s (pid %d).", child.name, child.process.pid)

    def _back_off(self, child: Child, now: float, what: str) -> None:
        steady = now - child.starts_at >= _STEADY_SECONDS
        child.delay = _FIRST_DELAY if steady else min(max(child.delay * 2, _FIRST_DELAY), _LONGEST_DELAY)
        child.starts_at = now + child.delay
        logger.warning("%s %s; starting it again in %g s.", child.name.capitalize(), what, child.delay)

    def _reap(self, child: Child) -> int | None:
        """The exit status, if the child has just ended."""
        if child.process is None or child.process.poll() is None:
            return None
        process, child.process = child.process, None
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)  # Such as the workers of a killed gunicorn.
        self._tell_warden(-process.pid)
        return process.returncode

    def _stop(self) -> None:
        logger.info("Stopping. Runs have %g s to finish; Ctrl-C again interrupts them.", self._grace_seconds)
        self._send(signal.SIGTERM)
        deadline = time.monotonic() + self._grace_seconds + _WIND_DOWN_SECONDS
        hurried = False
        while self._living():
            now = time.monotonic()
            if not hurried and len(self._stop_requests) > 1:
                hurried, deadline = True, min(deadline, now + _WIND_DOWN_SECONDS)
                self._send(signal.SIGTERM)
            if now > deadline:
                self._send(signal.SIGKILL)
            time.sleep(_POLL_SECONDS)
            for child in self._children:
                self._reap(child)
        logger.info("Stopped.")

    def _living(self) -> "list[subprocess.Popen[bytes]]":
        return [child.process for child in self._children if child.process]

    def _send(self, number: signal.Signals) -> None:
        for process in self._living():
            process.send_signal(number)

    def _start_warden(self) -> None:
        self._warden = subprocess.Popen(
            [sys.executable, "-I", "-S", warden.__file__],
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        for process in self._living():
            self._tell_warden(process.pid)

    def _tell_warden(self, pid: int) -> None:
        assert self._warden.stdin
        with suppress(BrokenPipeError):
            self._warden.stdin.write(b"%d\n" % pid)


def _ending(status: int) -> str:
    return f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
