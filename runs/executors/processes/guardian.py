"""Starts processes that cannot outlive the worker, even if it is killed."""

import asyncio
import logging
import os
import secrets
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from runs.executors.processes.pipes import PipeReader
from runs.executors.processes.tree import TAG_VARIABLE, sessions_tagged

logger = logging.getLogger(__name__)

RESTART_SECONDS = 1.0
# A service manager may send these to every process of the service at once.
SERVICE_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class Process:
    """A child in a session of its own, where no terminal's Ctrl-C reaches it."""

    # The event loop's own subprocesses fork the whole worker, and wait for pipes as well as for the exit.
    def __init__(self, argv: Sequence[str], **options: Any) -> None:
        self._loop = asyncio.get_running_loop()
        self._popen = subprocess.Popen(argv, start_new_session=True, **options)
        self.pid = self._popen.pid
        self.exited: asyncio.Future[int] = self._loop.create_future()
        try:
            threading.Thread(target=self._wait, name=f"wait-{self.pid}", daemon=True).start()
        except RuntimeError as error:
            os.killpg(self.pid, signal.SIGKILL)
            raise OSError(str(error)) from error

    def _wait(self) -> None:
        status = self._popen.wait()
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self.exited.set_result, status)


class Guardian:
    """The worker's side of `guardian_main`."""

    def __init__(self) -> None:
        self._tags: dict[int, str] = {}  # by the process id of each guarded session leader
        self._pipe: int | None = None
        self._process: Process | None = None
        self._closed = False

    def start(self) -> None:
        theirs, ours = os.pipe()
        # The guardian inherits this mask, so that it is safe even before its interpreter has started.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, SERVICE_SIGNALS)
        try:
            argv = python_argv("runs.executors.processes.guardian_main", "-I", "-S")
            self._process = Process(argv, stdin=theirs, stdout=subprocess.DEVNULL)
        except OSError:
            os.close(ours)
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.close(theirs)
        self._pipe = ours
        self._process.exited.add_done_callback(self._exited)
        for leader, tag in self._tags.items():
            self._tell("watch", leader, tag)

    def spawn(self, argv: Sequence[str], *, output: int, **options: Any) -> Process:
        """Start a guarded process whose standard output and error are the pipe `output`."""
        # Until the guardian has the process's id, it can find it by that pipe.
        self._tell("expect", os.fstat(output).st_ino)
        tag = secrets.token_hex(8)
        options["env"] = {**options.get("env", os.environ), TAG_VARIABLE: tag}
        process = Process(argv, stdout=output, stderr=output, **options)
        self._tags[process.pid] = tag
        self._tell("watch", process.pid, tag)
        return process

    def daemons_of(self, process: Process) -> set[int]:
        """Return the sessions of its descendants, with those that have detached themselves."""
        return sessions_tagged([self._tags[process.pid]])

    def forget(self, process: Process) -> None:
        """Stop guarding the process and whatever it has left behind. Its id may be given to a stranger."""
        self._tags.pop(process.pid, None)
        self._tell("forget", process.pid)

    async def close(self) -> None:
        self._closed = True
        self._hang_up()
        if self._process:
            await asyncio.wait([self._process.exited])

    def _tell(self, verb: str, argument: int, tag: str = "") -> None:
        if self._pipe is not None:
            with suppress(BrokenPipeError):  # Its successor will be told.
                os.write(self._pipe, f"{verb} {argument} {tag}\n".encode())

    def _hang_up(self) -> None:
        if self._pipe is not None:
            os.close(self._pipe)
            self._pipe = None

    def _exited(self, exited: asyncio.Future[int]) -> None:
        self._hang_up()
        if not self._closed:
            logger.warning("The guardian %s. Starting another.", describe_exit(exited.result()))
            asyncio.get_running_loop().call_later(RESTART_SECONDS, self._restart)

    def _restart(self) -> None:
        if self._closed:
            return
        try:
            self.start()
        except OSError as error:
            logger.warning("The guardian could not be started: %s", error)
            asyncio.get_running_loop().call_later(RESTART_SECONDS, self._restart)


def discard_later_output(stdout: PipeReader) -> None:
    """Close our end of the pipe. If a background process still has the other, leave `cat` to read it.

    With no reader, that process would die of SIGPIPE. `cat` outlives the worker, and ends with the pipe.
    """
    pipe = stdout.detach()
    if pipe is None:
        return
    try:
        Process(["cat"], stdin=pipe, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd="/", env={})
    except OSError as error:
        logger.warning("A background process has lost its output: %s", error)
    finally:
        os.close(pipe)


def python_argv(module: str, *flags: str) -> list[str]:
    """Runs the module's `main` in a fresh interpreter that has this one's import path."""
    code = f"import sys; sys.path[:] = sys.argv[1:]; del sys.argv[1:]; from {module} import main; main()"
    # An editable install may be found by an import hook, which -S leaves out.
    root = os.path.abspath(os.path.join(__file__, "..", "..", ".."))
    return [sys.executable, *flags, "-c", code, *map(os.path.abspath, sys.path), root]


def describe_exit(status: int) -> str:
    """Completes a sentence that begins with the process."""
    if status >= 0:
        return f"exited with code {status}"
    try:
        name = signal.Signals(-status).name
    except ValueError:
        return f"was killed by signal {-status}"
    if name == "SIGKILL":
        return "was killed by SIGKILL, perhaps because memory ran out"
    return f"was killed by {name} ({signal.strsignal(-status)})"
