"""Executes command targets."""

import asyncio
import errno
import logging
import os
import signal
import time
from contextlib import suppress
from typing import Any

from runs.executors.base import Listener
from runs.executors.command.accounts import Account, AccountError, find_account, needs_switch
from runs.executors.command.environment import command_environment
from runs.executors.command.memory_limit import MemoryLimit
from runs.executors.coroutine_executor import CoroutineExecutor
from runs.executors.output.capture import OutputBuffer
from runs.executors.processes.guardian import Guardian, Process, describe_exit, discard_later_output
from runs.executors.processes.pipes import PipeReader, PipeWriter, close_all, open_pipes
from runs.executors.processes.tree import ProcessTree, leaders_writing_to
from runs.protocol import AttemptResult, ClaimedRun

logger = logging.getLogger(__name__)

LAST_OUTPUT_SECONDS = 0.1  # for a `tee` that outlives the shell by a moment
POLL_SECONDS = 0.05
# A process that is stuck in the kernel, or that belongs to another user, may outlive SIGKILL.
KILL_WAIT_SECONDS = 2.0
CRON_UMASK = 0o022


class StartError(Exception):
    """The process could not be started. The message says why."""


class CommandExecutor(CoroutineExecutor):
    def __init__(self, slots: int, listener: Listener, guardian: Guardian) -> None:
        super().__init__(slots, listener)
        self._guardian = guardian
        self._memory = MemoryLimit()
        self._closing = False

    async def start(self, *, warm: bool) -> None:
        pass

    async def close(self) -> None:
        self._closing = True
        await super().close()

    async def _execute(self, work: ClaimedRun, ending: AttemptResult, output: OutputBuffer) -> None:
        user = work.target.get("user")
        try:
            account = await asyncio.to_thread(find_account, user) if user else None
            process, stdin, stdout = self._spawn(work, account, output)
        except (AccountError, StartError) as error:
            ending.error = str(error)
            return
        except OSError as error:
            ending.error = f"The command could not be started: {error}."
            return
        family = ProcessTree(process.pid)
        self._memory.watch(family)
        try:
            await asyncio.wait([process.exited])
            await asyncio.wait([stdout.closed], timeout=LAST_OUTPUT_SECONDS)
        except asyncio.CancelledError:
            # A daemon that has cleared its environment may still hold the output pipe.
            family.add_sessions(self._guardian.daemons_of(process) | leaders_writing_to(stdout.inode))
            await self._terminate(work.run_id, process, family)
        finally:
            out_of_memory = self._memory.release(family)
            self._guardian.forget(process)
            stdin.close()
            discard_later_output(stdout)
        if process.exited.done():
            ending.exit_code = process.exited.result()
        if out_of_memory:
            ending.error = (
                f"The command was killed for using more than {self._memory.megabytes:,} MB of memory "
                "(TICKBOOK_COMMAND_MAX_MEMORY_MB)."
            )
        elif ending.exit_code:
            ending.error = f"The command {describe_exit(ending.exit_code)}."

    def _spawn(
        self, work: ClaimedRun, account: Account | None, output: OutputBuffer
    ) -> tuple[Process, PipeWriter, PipeReader]:
        target = work.target
        env = command_environment(work, account)
        command = target["command"]
        argv = [env["SHELL"] or "/bin/sh", "-c", command] if isinstance(command, str) else command
        cwd = target["cwd"] or (env["HOME"] if os.access(env.get("HOME", ""), os.X_OK) else "/")
        options = {"env": env, "cwd": cwd, "umask": CRON_UMASK if target.get("cron_env") else -1}
        text = (target["stdin"] or "").encode()

        (their_stdin, our_stdin), (our_stdout, their_stdout) = open_pipes(2)
        try:
            process = self._start(argv, account, stdin=their_stdin, output=their_stdout, **options)
        except Exception:
            close_all(our_stdin, our_stdout)
            raise
        finally:
            close_all(their_stdin, their_stdout)
        stdin = PipeWriter(our_stdin)
        stdin.send(text, last=True)
        return process, stdin, PipeReader(our_stdout, output.add)

    def _start(self, argv: list[str], account: Account | None, **options: Any) -> Process:
        """Start the process, as the account if there is one. Raise StartError with the cause."""
        try:
            if account and needs_switch(account) and (process := self._start_as(account, argv, options)):
                return process
            return self._guardian.spawn(argv, **options)
        except OSError as error:
            raise StartError(_explain(error, options["cwd"])) from None

    def _start_as(self, account: Account, argv: list[str], options: dict[str, Any]) -> Process | None:
        """Return None if the account is root's own, and this root may not change its groups."""
        for pipe in (options["stdin"], options["output"]):
            with suppress(OSError):  # Only a pipe's owner can open it again, as `>/dev/stderr` does.
                os.fchown(pipe, account.uid, account.gid)
        ids: dict[str, Any] = {
            "user": account.uid,
            "group": account.gid,
            "extra_groups": sorted(account.groups),
        }
        try:
            return self._guardian.spawn(argv, **options, **ids)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.EINVAL) or error.filename == argv[0]:
                raise
        if account.uid != 0:
            raise StartError(
                f"The command cannot run as {account.name}: this worker is root, but may not switch to that "
                "user. In a container it needs the capabilities SETUID and SETGID."
            )
        return None

    async def _terminate(self, run_id: int, process: Process, family: ProcessTree) -> None:
        """Send SIGTERM, then SIGKILL when the grace is over, and wait until the whole family is gone."""
        family.send(signal.SIGTERM)
        while self._grace_left(run_id) > 0 and (not process.exited.done() or family.living_groups()):
            await asyncio.sleep(min(POLL_SECONDS, self._grace_left(run_id)))
        patience_ends, warned = time.monotonic() + KILL_WAIT_SECONDS, False
        while family.send(signal.SIGKILL) or not process.exited.done():
            if time.monotonic() > patience_ends:
                if self._closing:
                    return
                if not warned:
                    logger.warning("A command has outlived SIGKILL. Waiting for it.", extra={"run": run_id})
                warned = True
            await asyncio.sleep(KILL_WAIT_SECONDS if warned else POLL_SECONDS)


def _explain(error: OSError, cwd: str) -> str:
    if error.filename is None:
        return f"The command could not be started: {error.strerror or error}."
    if error.filename == cwd:
        return f"The working directory {cwd} cannot be used: {error.strerror}."
    return f"The program {error.filename} could not be started: {error.strerror}."
