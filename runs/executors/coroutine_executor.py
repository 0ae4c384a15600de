"""The queueing that HTTP and commands share: one coroutine to an attempt, so many at a time."""

import asyncio
import logging
import time
import traceback
from abc import abstractmethod
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial

from runs.executors.base import Executor, Listener
from runs.executors.output.capture import OutputBuffer, truncate_error
from runs.executors.output.masking import SecretMask
from runs.protocol import AttemptResult, ClaimedRun, Outcome
from runs.targets.placeholders import UnusableSecret
from runs.targets.redaction import values_to_mask

logger = logging.getLogger(__name__)

CLOSING = "The worker shut down."


@dataclass(slots=True)
class _Stop:
    outcome: str
    error: str
    kill_at: float  # time.monotonic()


class CoroutineExecutor(Executor):
    def __init__(self, slots: int, listener: Listener) -> None:
        super().__init__(slots, listener)
        self._waiting: OrderedDict[int, ClaimedRun] = OrderedDict()
        self._running: dict[int, asyncio.Task[None]] = {}
        self._stops: dict[int, _Stop] = {}

    @abstractmethod
    async def _execute(self, work: ClaimedRun, ending: AttemptResult, output: OutputBuffer) -> None:
        """Do the work, noting facts in `ending` as they come. It failed if that has an error.

        A stop cancels this coroutine, once.
        """

    def submit(self, work: ClaimedRun) -> None:
        self._waiting[work.run_id] = work
        self._fill_slots()

    def withdraw(self, run_id: int) -> bool:
        return self._waiting.pop(run_id, None) is not None

    def stop(self, run_id: int, outcome: str, error: str, grace_seconds: float) -> None:
        kill_at = time.monotonic() + grace_seconds
        if self.withdraw(run_id):
            end_unbegun(self.listener, run_id, outcome, error)
        elif stop := self._stops.get(run_id):
            stop.kill_at = min(stop.kill_at, kill_at)
        elif run_id in self._running and self._running[run_id].cancel():
            self._stops[run_id] = _Stop(outcome, error, kill_at)

    async def close(self) -> None:
        for run_id in [*self._waiting, *self._running]:
            self.stop(run_id, Outcome.INTERRUPTED, CLOSING, 0)
        await asyncio.sleep(0)
        if self._running:
            await asyncio.wait(self._running.values())

    def _grace_left(self, run_id: int) -> float:
        """Return the seconds until a stopped attempt must be killed."""
        stop = self._stops.get(run_id)
        return stop.kill_at - time.monotonic() if stop else 0

    def _fill_slots(self) -> None:
        while self._waiting and len(self._running) < self.slots:
            run_id, work = self._waiting.popitem(last=False)
            now = time.monotonic()
            hidden = [*(work.secrets or {}).values(), *values_to_mask(work.target)]
            mask = SecretMask(hidden) if hidden else None
            ending, output = AttemptResult(Outcome.FAILED, now, now), OutputBuffer(mask=mask)
            task = self._running[run_id] = asyncio.create_task(self._begin(work, ending, output))
            # A callback, since a task that is cancelled before its first step runs none of its code.
            task.add_done_callback(partial(self._finish, work, ending, output, mask))

    async def _begin(self, work: ClaimedRun, ending: AttemptResult, output: OutputBuffer) -> None:
        ending.began = time.monotonic()
        self.listener.began(work.run_id, ending.began)
        await self._execute(work, ending, output)

    def _finish(
        self,
        work: ClaimedRun,
        ending: AttemptResult,
        output: OutputBuffer,
        mask: SecretMask | None,
        task: asyncio.Task[None],
    ) -> None:
        run_id = work.run_id
        del self._running[run_id]
        if stop := self._stops.pop(run_id, None):
            ending.outcome, ending.error = stop.outcome, truncate_error(stop.error)
        elif task.cancelled():
            ending.outcome, ending.error = Outcome.INTERRUPTED, CLOSING
        elif error := task.exception():
            ending.error = _report(work, error, mask)
        elif ending.error:
            ending.error = truncate_error(ending.error, mask)
        else:
            ending.outcome = Outcome.SUCCEEDED
        ending.ended = time.monotonic()
        ending.output = output.text()
        self._fill_slots()
        self.listener.ended(run_id, ending)


def _report(work: ClaimedRun, error: BaseException, mask: SecretMask | None) -> str:
    """The error of an attempt whose target could not be executed. A fault's traceback is logged."""
    if isinstance(error, UnusableSecret):
        return str(error)
    ids = {"job": work.context.job_id, "run": work.run_id, "attempt": work.context.attempt}
    # As text and not as exc_info, which a handler would print unmasked.
    trace = truncate_error("".join(traceback.format_exception(error)).rstrip(), mask)
    logger.error("The run could not be executed.\n%s", trace, extra=ids)
    return truncate_error(f"The target could not be executed: {type(error).__name__}: {error}", mask)


def end_unbegun(listener: Listener, run_id: int, outcome: str, error: str) -> None:
    """Report on the loop's next turn, so that the listener is never called from inside its own call."""
    now = time.monotonic()
    asyncio.get_running_loop().call_soon(
        listener.ended, run_id, AttemptResult(outcome, now, now, error=truncate_error(error))
    )
