"""The worker's handle on one task process, and on the batch that it holds."""

import asyncio
import logging
import math
import os
import signal
import time
from collections import deque
from contextlib import suppress
from typing import Protocol

from runs.executors.base import Listener
from runs.executors.output.capture import OutputBuffer, truncate_error
from runs.executors.processes.guardian import (
    SERVICE_SIGNALS,
    Guardian,
    describe_exit,
    discard_later_output,
    python_argv,
)
from runs.executors.processes.pipes import PipeReader, PipeWriter, close_all, open_pipes
from runs.executors.processes.tree import ProcessTree, leaders_writing_to
from runs.executors.python import django_setup, wire
from runs.protocol import AttemptResult, Outcome

logger = logging.getLogger(__name__)

START_SECONDS = 60.0
GATHER_SECONDS = 0.002  # Within a batch, reports are read this often and not one by one.
TURN_SECONDS = 0.025  # What a batch has not begun by then is taken back.
STOP_AGAIN_SECONDS = 0.1
EXIT_SECONDS = 60.0  # for the threads that its last task left, and for its exit handlers

Order = tuple[int, bytes]  # a run's id, and its call as the process reads it

_SUCCEEDED = Outcome.SUCCEEDED  # Looking up an enum member is slow.


class Owner(Protocol):
    listener: Listener

    def child_ready(self, finished: int, seconds: float) -> None:
        """It wants a batch. It finished this many tasks of the last one, in this time."""

    def child_stalled(self, finished: int, unbegun: list[Order]) -> None: ...

    def child_retired(self, child: "TaskProcessHandle", unbegun: list[Order]) -> None:
        """It will run no more tasks, and is about to exit. Its slot is free."""

    def child_gone(self, child: "TaskProcessHandle", unbegun: list[Order], cause: str) -> None: ...


class TaskProcessHandle:
    def __init__(self, owner: Owner, guardian: Guardian) -> None:
        self._owner = owner
        self._guardian = guardian
        self._loop = asyncio.get_running_loop()
        self.started = False  # Django is set up.
        self.proven = False  # It has begun a task.
        self.idle = False
        self.retiring = False  # It gets no more batches.
        self._retired = False  # It is retiring, and its last task has ended.
        self._batch: deque[Order] = deque()  # Unfinished orders. Only the first can be running.
        self._began: float | None = None  # of that first order
        self._announced = False
        self._finished = 0
        self._busy_seconds = 0.0
        self._output: OutputBuffer | None = None
        self._text = bytearray()
        self._stop: tuple[int, str, str] | None = None
        self._stopped_at = ""  # the lines of the task
        self._kill_at = math.inf
        self._kill_timer: asyncio.TimerHandle | None = None
        self._killed_because = ""
        self._mark = os.urandom(wire.MARK_SIZE)

        setup = django_setup.describe()
        pipes = open_pipes(4)
        (their_orders, orders), (reports, their_reports) = pipes[:2]
        (self._recall_fd, self._tickets_fd), (their_stops, self._stops_fd) = pipes[2:]
        os.set_blocking(self._recall_fd, False)
        os.set_blocking(their_stops, False)
        # With -u, neither Python nor C holds back output that a kill would lose.
        argv = python_argv("runs.executors.python.task_process.main", "-u", "-X", "faulthandler")
        # The process inherits this mask, so that a signal to the whole service cannot kill it as it starts.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, SERVICE_SIGNALS)
        try:
            self.process = guardian.spawn(
                argv, stdin=their_orders, output=their_reports, pass_fds=[self._recall_fd, their_stops]
            )
        except OSError:
            close_all(orders, reports, self._recall_fd, self._tickets_fd, self._stops_fd)
            raise
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            close_all(their_orders, their_reports, their_stops)
        self._family = ProcessTree(self.process.pid)
        self._reports = PipeReader(reports, self._receive)
        self._orders = PipeWriter(orders)
        greeting = self._mark, self._recall_fd, their_stops, tuple(setup)
        self._orders.send(wire.pack_message(greeting))
        self._timer = self._loop.call_later(START_SECONDS, self.kill, f"was not ready in {START_SECONDS:g} s")
        self.process.exited.add_done_callback(self._exited)

    def give(self, batch: list[Order]) -> None:
        self.idle = False
        self._batch.extend(batch)
        os.write(self._tickets_fd, bytes(len(batch)))
        self._orders.send(wire.pack_message([call for _, call in batch]))
        if len(batch) > 1:
            self._reports.rest(GATHER_SECONDS)
            self._timer = self._loop.call_later(TURN_SECONDS, self._end_turn)

    def run_ids(self) -> list[int]:
        return [run_id for run_id, _ in self._batch]

    def recall(self) -> list[Order]:
        """Take back every order that the process has no ticket for."""
        if not self._batch:
            return []
        try:
            count = len(os.read(self._recall_fd, len(self._batch)))
        except BlockingIOError:
            return []
        return [self._batch.pop() for _ in range(count)][::-1]

    def stop(self, run_id: int, outcome: str, error: str, grace_seconds: float) -> None:
        """Call after `recall`: then only the last order can be running, and the stop hits no other."""
        if self._batch[-1][0] != run_id:
            return
        if self._stop is None:
            self._stop = (run_id, outcome, error)
            self.retire()
            self._family.living_groups()  # Note its subprocesses while they still have their parent.
            with suppress(BrokenPipeError):
                os.write(self._stops_fd, outcome.encode())
            self._signal_stop()
        if grace_seconds <= 0:
            self.kill("was stopped")
        elif (kill_at := time.monotonic() + grace_seconds) < self._kill_at:
            self._kill_at = kill_at
            if self._kill_timer:
                self._kill_timer.cancel()
            self._kill_timer = self._loop.call_later(grace_seconds, self.kill, "was stopped")

    def retire(self) -> None:
        """Let the process finish the task that it has begun, and exit. Call after `recall`."""
        self.retiring, self.idle = True, False
        self._orders.send(b"", last=True)
        if not self.started:  # It has nothing to finish or to flush.
            self.kill("was stopped")
        if not self._batch:
            self._free_slot()

    def end_retirement(self) -> None:
        """Kill a retired process that has not exited. The processes that its tasks left go on."""
        if not self.process.exited.done():
            logger.warning("Killing the task process %d, whose threads have not ended.", self.process.pid)
            self._signal(signal.SIGKILL)

    def kill(self, because: str) -> None:
        self.idle = False
        self._killed_because = self._killed_because or because
        self._family.kill()

    def _signal(self, number: signal.Signals) -> None:
        if not self.process.exited.done():
            with suppress(ProcessLookupError, PermissionError):
                os.kill(self.process.pid, number)

    def _signal_stop(self) -> None:
        """Repeat the signal: one that comes just before the task begins, or blocks, is lost."""
        if not self._retired and not self.process.exited.done():
            self._signal(wire.STOP_SIGNAL)
            self._loop.call_later(STOP_AGAIN_SECONDS, self._signal_stop)

    def _free_slot(self) -> None:
        if self._retired:
            return
        self._retired = self.retiring = True
        self.idle = False
        self._cancel_timers()
        if not self.process.exited.done():
            self._timer = self._loop.call_later(EXIT_SECONDS, self.end_retirement)
        unbegun = list(self._batch)
        self._batch.clear()
        self._owner.child_retired(self, unbegun)

    def _cancel_timers(self) -> None:
        self._timer.cancel()
        if self._kill_timer:
            self._kill_timer.cancel()

    def _end_turn(self) -> None:
        self._reports.read()
        if unbegun := self.recall():
            self._owner.child_stalled(self._finished, unbegun)

    def _receive(self, data: bytes) -> None:
        if self._retired:  # What it still writes belongs to no attempt.
            return
        endings = []
        ready = unfit = False
        for output, kind, at, text in wire.unpack_reports(self._mark, data):
            # Between tasks, output belongs to no attempt. Before the first, it explains a failed start.
            if output and (self._began is not None or not self.started):
                self._output = self._output or OutputBuffer()
                self._output.add(output)
            if self._text and kind is not None and kind != wire.MORE:
                text, self._text = bytes(self._text) + text, bytearray()
            if kind == wire.BEGAN:
                self._began, self._announced, self.proven = at, False, True
            elif kind in wire.ENDINGS:
                endings.append(self._finish(kind, at, text))
            elif kind == wire.MORE:
                self._text += text
            elif kind == wire.READY:
                ready = True
            elif kind == wire.STOPPED:
                self._stopped_at = text.decode()
            elif kind == wire.MAIL:
                django_setup.deliver_test_mail(text)
            elif kind == wire.UNFIT:
                logger.info("Replacing a task process, as the task %s.", text.decode())
                unfit = True
        if unfit or (self.retiring and not self._batch):
            self._free_slot()
        # The listener may call back, so it hears nothing until all that was read is accounted for.
        listener = self._owner.listener
        for run_id, ending in endings:
            listener.ended(run_id, ending)
        if ready and not self.retiring:
            self._become_idle()
        elif self._began is not None and not self._announced:
            self._announced = True
            listener.began(self._batch[0][0], self._began)
        if len(self._batch) > 1:
            self._reports.rest(GATHER_SECONDS)

    def _finish(self, kind: int, at: float, text: bytes) -> tuple[int, AttemptResult]:
        assert self._began is not None
        ending = AttemptResult(_SUCCEEDED, self._began, at)
        if kind != wire.SUCCEEDED:
            ending.outcome, ending.error = Outcome.FAILED, text.decode()
            ending.retryable = kind != wire.FAILED_FOR_GOOD
            ending.task_missing = kind == wire.MISSING
        elif text:
            ending.result = text.decode()
        if self._output:
            ending.output, self._output = self._output.text(), None
        self._finished += 1
        self._busy_seconds += at - self._began
        self._began = None
        return self._batch.popleft()[0], ending

    def _become_idle(self) -> None:
        self._timer.cancel()
        self._output = None
        self.started = True
        self.idle = not self._killed_because and not self.process.exited.done()
        finished, seconds = self._finished, self._busy_seconds
        self._finished, self._busy_seconds = 0, 0.0
        self._owner.child_ready(finished, seconds)

    def _exited(self, exited: asyncio.Future[int]) -> None:
        self.idle = False
        self._cancel_timers()
        self._reports.read()
        if self._retired:  # What its tasks started in the background goes on, as a command's does.
            discard_later_output(self._reports)
        else:  # Its task was stopped or has crashed, and may be tried again.
            self._family.add_sessions(leaders_writing_to(self._reports.inode))
            self._family.kill()
            self._reports.read()
            self._reports.close()
        self._guardian.forget(self.process)
        self._orders.close()
        close_all(self._recall_fd, self._tickets_fd, self._stops_fd)
        if self._retired:
            return

        how = self._killed_because or describe_exit(exited.result())
        output = self._output.text() if self._output else ""
        now = time.monotonic()
        ending = AttemptResult(Outcome.FAILED, self._began or now, now, output)
        blamed = None
        if self._stop and self._batch and self._batch[0][0] == self._stop[0]:
            blamed = self._batch.popleft()[0]
            _, ending.outcome, error = self._stop
            if self._stopped_at and ending.outcome == Outcome.TIMED_OUT:
                error += f"\nTraceback (most recent call last):\n{self._stopped_at}"
            ending.error = truncate_error(error)
        elif self._began is not None:
            blamed = self._batch.popleft()[0]
            ending.exit_code, ending.error = exited.result(), f"The task's process {how}."
        self._owner.child_gone(self, list(self._batch), f"It {how}.\n{output}".rstrip())
        if blamed is not None:
            self._owner.listener.ended(blamed, ending)
