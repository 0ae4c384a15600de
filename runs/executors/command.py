"""Executes command targets."""

import asyncio
import os
import pwd
import signal
import time
from collections.abc import Callable
from functools import cache

from runs.executors import facts
from runs.executors.base import Ending, Listener, Work
from runs.executors.family import Family, group_exists
from runs.executors.guardian import Guardian, Process, describe_exit
from runs.executors.output import Output
from runs.executors.pipes import Reader, Writer, close_all, open_pipes
from runs.executors.slotted import SlottedExecutor
from runs.placeholders import fill

TERM_SECONDS = 2.0  # between TERM and KILL
LAST_OUTPUT_SECONDS = 0.1  # for a `tee` that outlives the shell by a moment
LINGER_SECONDS = 1.0  # for what a finished command left behind to end, or to detach itself
POLL_SECONDS = 0.05

INHERITED = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR")


class CommandExecutor(SlottedExecutor):
    def __init__(self, slots: int, listener: Listener, guardian: Guardian) -> None:
        super().__init__(slots, listener)
        self._guardian = guardian
        self._sweeps: set[asyncio.Task[None]] = set()
        self._closing = False

    async def start(self, *, warm: bool) -> None:
        pass

    async def close(self) -> None:
        self._closing = True
        await super().close()
        if self._sweeps:
            await asyncio.wait(self._sweeps)

    async def _execute(self, work: Work, ending: Ending, output: Output) -> None:
        try:
            process, stdin, stdout = self._spawn(work, output)
        except OSError as error:
            ending.error = _explain(error, work.target["cwd"])
            return
        try:
            await asyncio.wait([process.exited])
            await asyncio.wait([stdout.closed], timeout=LAST_OUTPUT_SECONDS)
        except asyncio.CancelledError:
            await self._terminate(Family(process.pid))
            # Bounded: a process that is stuck in the kernel, or belongs to another user, may not die.
            await asyncio.wait([process.exited], timeout=TERM_SECONDS)
        stdin.close()
        stdout.read()
        sweep = asyncio.create_task(self._sweep(process, stdout))
        self._sweeps.add(sweep)
        sweep.add_done_callback(self._sweeps.discard)
        if process.exited.done():
            ending.exit_code = process.exited.result()
        if ending.exit_code:
            ending.error = f"The command {describe_exit(ending.exit_code)}."

    def _spawn(self, work: Work, output: Output) -> tuple[Process, Writer, Reader]:
        target = work.target
        env = {"PATH": os.defpath, "SHELL": "/bin/sh", **_account()}
        env |= {name: os.environ[name] for name in INHERITED if name in os.environ}
        env |= target["env"] | facts.as_environment(work)
        if work.secrets is not None:
            env |= {name: fill(text, work.secrets) for name, text in target["env"].items()}
        command = target["command"]
        argv = [env["SHELL"] or "/bin/sh", "-c", command] if isinstance(command, str) else command
        cwd = target["cwd"] or (env["HOME"] if os.access(env.get("HOME", ""), os.X_OK) else "/")
        text = (target["stdin"] or "").encode()

        (their_stdin, our_stdin), (our_stdout, their_stdout) = open_pipes(2)
        try:
            process = self._guardian.spawn(argv, stdin=their_stdin, output=their_stdout, env=env, cwd=cwd)
        except Exception:
            close_all(our_stdin, our_stdout)
            raise
        finally:
            close_all(their_stdin, their_stdout)
        stdin = Writer(our_stdin)
        stdin.send(text, last=True)
        return process, stdin, Reader(our_stdout, output.add)

    async def _sweep(self, process: Process, stdout: Reader) -> None:
        """End what a command left in the background. Its slot is already free."""
        if group_exists(process.pid):
            await self._wait_while(lambda: group_exists(process.pid), LINGER_SECONDS)
            await self._terminate(Family(process.pid))
        stdout.close()
        self._guardian.forget(process)

    async def _terminate(self, family: Family) -> None:
        if family.send(signal.SIGTERM):
            await self._wait_while(family.living_groups, TERM_SECONDS)
            family.kill()

    async def _wait_while(self, condition: Callable[[], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._closing and time.monotonic() < deadline and condition():
            await asyncio.sleep(POLL_SECONDS)


@cache
def _account() -> dict[str, str]:
    """cron always sets these, and a container's worker may have none of them."""
    try:
        account = pwd.getpwuid(os.getuid())
    except KeyError:
        return {}
    return {"HOME": account.pw_dir, "LOGNAME": account.pw_name, "USER": account.pw_name}


def _explain(error: OSError, cwd: str | None) -> str:
    if error.filename is None:
        return f"The command could not be started: {error.strerror or error}."
    if error.filename == cwd:
        return f"The working directory {cwd} cannot be used: {error.strerror}."
    return f"The program {error.filename} could not be started: {error.strerror}."
