"""Executes Python targets: dispatches the waiting calls to task processes, and starts those as needed."""

import asyncio
import logging
import marshal
from collections import OrderedDict

from runs.executors.base import SHUTDOWN_ERROR, Executor, Listener
from runs.executors.processes.guardian import Guardian
from runs.executors.python.django_setup import SettingNotPortable
from runs.executors.python.process_handle import Call, TaskProcessHandle
from runs.protocol import ClaimedRun, Outcome

logger = logging.getLogger(__name__)

# A batch is sized to take about this long, so slow tasks are sent one by one, in order.
BATCH_SECONDS = 0.005
MAX_BATCH = 512
MAX_BATCH_BYTES = 256 * 1024
# Processes are added when calls have waited this long while each process finished fewer tasks than this.
GROW_AFTER_SECONDS = 0.15
GROW_BELOW_TASKS = 150
# After this many processes in a row have died before they began a task, the waiting runs fail.
MAX_FAILED_STARTS = 2
RESTART_SECONDS = 0.5
CLOSE_SECONDS = 5.0
# Retired processes hold no slot while their threads finish. Beyond this many, the oldest is killed.
MAX_RETIRED = 16


class PythonExecutor(Executor):
    def __init__(self, slots: int, listener: Listener, guardian: Guardian) -> None:
        super().__init__(slots, listener)
        self._guardian = guardian
        self._waiting: OrderedDict[int, bytes] = OrderedDict()
        self._handles: list[TaskProcessHandle] = []
        self._retired: list[TaskProcessHandle] = []
        self._batch_size = 1
        self._finished = 0
        self._failed_starts = 0
        self._warm = False
        self._closed = False
        self._dispatch_due = False
        self._growth_due = False
        self._may_spawn = True

    async def start(self, *, warm: bool) -> None:
        self._loop = asyncio.get_running_loop()
        self._warm = warm
        self._dispatch()

    def submit(self, run: ClaimedRun) -> None:
        try:
            target, enqueued = run.target, run.context.job_id is None
            message = (target["task"], target["args"], target["kwargs"], enqueued, run.context.pack())
            self._waiting[run.run_id] = marshal.dumps(message)
        except Exception as error:
            self._end_unstarted(run.run_id, Outcome.FAILED, f"The target could not be executed: {error!r}")
        self._dispatch_soon()

    def withdraw(self, run_id: int) -> bool:
        if run_id not in self._waiting and (handle := self._handle_of(run_id)):
            self._requeue(handle.recall())
        return self._waiting.pop(run_id, None) is not None

    def stop(self, run_id: int, outcome: str, error: str, grace_seconds: float) -> None:
        if self.withdraw(run_id):
            self._end_unstarted(run_id, outcome, error)
        elif handle := self._handle_of(run_id):
            handle.stop(run_id, outcome, error, grace_seconds)

    def reload(self) -> None:
        """Use the code that is on disk for the attempts that begin after this call."""
        for handle in list(self._handles):
            self._requeue(handle.recall())
            handle.retire()
        self._failed_starts = 0
        self._dispatch_soon()

    async def close(self) -> None:
        self._closed = True
        self.reload()
        for handle in self._handles:
            handle.stop(handle.run_ids()[-1], Outcome.INTERRUPTED, SHUTDOWN_ERROR, 0)
        await self._wait_for_exits()
        for handle in self._retired:
            handle.kill_retired()
        await self._wait_for_exits()
        self._end_waiting(Outcome.INTERRUPTED, SHUTDOWN_ERROR)
        await asyncio.sleep(0)

    def on_process_ready(self, finished: int, seconds: float) -> None:
        """Size the next batch from the last, in which this many tasks took this long, and dispatch it."""
        if finished:
            self._failed_starts = 0
            self._finished += finished
            fitting = int(finished * BATCH_SECONDS / max(seconds, 1e-6))
            self._batch_size = max(1, min(fitting, 4 * self._batch_size, MAX_BATCH))
        self._dispatch()

    def on_batch_recalled(self, finished: int, unstarted: list[Call]) -> None:
        self._batch_size = max(1, finished // 4)
        self._requeue(unstarted)

    def on_process_retired(self, handle: TaskProcessHandle, unstarted: list[Call]) -> None:
        self._handles.remove(handle)
        self._retired.append(handle)
        handle.process.exited.add_done_callback(lambda _: self._retired.remove(handle))
        for oldest in self._retired[: -max(MAX_RETIRED, self.slots)]:
            oldest.kill_retired()
        if handle.has_begun_a_task:
            self._failed_starts = 0
        self._requeue(unstarted)

    def on_process_died(self, handle: TaskProcessHandle, unstarted: list[Call], cause: str) -> None:
        self._handles.remove(handle)
        self._requeue(unstarted)
        if handle.has_begun_a_task:
            self._failed_starts = 0
        elif not self._closed:
            self._record_failed_start(cause)

    async def _wait_for_exits(self) -> None:
        if exits := [handle.process.exited for handle in (*self._handles, *self._retired)]:
            await asyncio.wait(exits, timeout=CLOSE_SECONDS)

    def _handle_of(self, run_id: int) -> TaskProcessHandle | None:
        return next((handle for handle in self._handles if run_id in handle.run_ids()), None)

    def _requeue(self, calls: list[Call]) -> None:
        for run_id, message in reversed(calls):
            self._waiting[run_id] = message
            self._waiting.move_to_end(run_id, last=False)
        self._dispatch_soon()

    def _end_waiting(self, outcome: str, error: str) -> None:
        while self._waiting:
            self._end_unstarted(self._waiting.popitem(last=False)[0], outcome, error)

    def _dispatch_soon(self) -> None:
        """Dispatch on the loop's next iteration, so that the runs submitted in this one can share a batch."""
        if not self._dispatch_due:
            self._dispatch_due = True
            self._loop.call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._dispatch_due = False
        if self._closed:
            return
        for handle in self._handles:
            if handle.idle and self._waiting:
                handle.send_batch(self._take_batch())
        if all(handle.retiring for handle in self._handles):
            if self._waiting or (self._warm and not self._failed_starts):
                self._spawn()
        elif self._waiting and not self._growth_due and self._can_grow():
            self._growth_due = True
            self._loop.call_later(GROW_AFTER_SECONDS, self._grow_if_slow, self._finished)

    def _take_batch(self) -> list[Call]:
        batch, size = [], 0
        for _ in range(min(self._batch_size, len(self._waiting))):
            call = self._waiting.popitem(last=False)
            batch.append(call)
            size += len(call[1])
            if size > MAX_BATCH_BYTES:
                break
        return batch

    def _can_grow(self) -> bool:
        return len(self._handles) < self.slots and any(handle.started for handle in self._handles)

    def _grow_if_slow(self, finished_before: int) -> None:
        self._growth_due = False
        started = sum(handle.started for handle in self._handles)
        if self._finished - finished_before < GROW_BELOW_TASKS * started and not self._closed:
            spare = sum(handle.idle or not handle.started for handle in self._handles)
            for _ in range(len(self._waiting) - spare):
                if not self._spawn():
                    break
        self._dispatch()

    def _spawn(self) -> bool:
        if not self._may_spawn or len(self._handles) >= self.slots:
            return False
        try:
            self._handles.append(TaskProcessHandle(self, self._guardian))
        except (OSError, SettingNotPortable) as error:
            self._record_failed_start(str(error))
            return False
        return True

    def _record_failed_start(self, cause: str) -> None:
        error = f"The process for Python tasks could not start. {cause}"
        logger.warning("%s", error)
        self._failed_starts += 1
        if self._failed_starts >= MAX_FAILED_STARTS and not self._handles:
            self._end_waiting(Outcome.FAILED, error)
        if self._may_spawn:
            self._may_spawn = False
            self._loop.call_later(RESTART_SECONDS, self._allow_spawning)

    def _allow_spawning(self) -> None:
        self._may_spawn = True
        self._dispatch()
