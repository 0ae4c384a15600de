"""Executes Python targets: shares the waiting work among task processes, and starts them as needed."""

import asyncio
import logging
import marshal
from collections import OrderedDict

from runs.executors.base import Executor, Listener
from runs.executors.coroutine_executor import CLOSING, end_unbegun
from runs.executors.processes.guardian import Guardian
from runs.executors.python.django_setup import SettingNotPortable
from runs.executors.python.process_handle import Order, TaskProcessHandle
from runs.protocol import ClaimedRun, Outcome

logger = logging.getLogger(__name__)

# A batch is as many tasks as lately took this long, so slow tasks go one by one, in order.
BATCH_SECONDS = 0.005
MAX_BATCH = 512
MAX_BATCH_BYTES = 256 * 1024
# More processes are started when work has waited this long while each finished fewer tasks than this.
PATIENCE_SECONDS = 0.15
BRISK_TASKS = 150
# After this many processes in a row were lost before they began a task, the waiting work fails.
MAX_FALSE_STARTS = 2
RESTART_SECONDS = 0.5
CLOSE_SECONDS = 5.0
# Retired processes hold no slot while their threads finish. Beyond this many, the oldest is killed.
MAX_RETIRED = 16


class PythonExecutor(Executor):
    def __init__(self, slots: int, listener: Listener, guardian: Guardian) -> None:
        super().__init__(slots, listener)
        self._guardian = guardian
        self._waiting: OrderedDict[int, bytes] = OrderedDict()
        self._children: list[TaskProcessHandle] = []
        self._retired: list[TaskProcessHandle] = []
        self._batch_size = 1
        self._finished = 0
        self._false_starts = 0
        self._warm = False
        self._closed = False
        self._dispatch_due = False
        self._growth_due = False
        self._may_spawn = True

    async def start(self, *, warm: bool) -> None:
        self._loop = asyncio.get_running_loop()
        self._warm = warm
        self._dispatch()

    def submit(self, work: ClaimedRun) -> None:
        try:
            target = work.target
            facts = (
                work.context.idempotency_key,
                work.run_id,
                work.context.job_id,
                work.context.scheduled_for.isoformat(),
                work.context.attempt,
            )
            self._waiting[work.run_id] = marshal.dumps(
                (target["task"], target["args"], target["kwargs"], facts)
            )
        except Exception as error:
            end_unbegun(
                self.listener, work.run_id, Outcome.FAILED, f"The target could not be executed: {error!r}"
            )
        self._dispatch_soon()

    def withdraw(self, run_id: int) -> bool:
        if run_id not in self._waiting and (child := self._holder(run_id)):
            self._put_back(child.recall())
        return self._waiting.pop(run_id, None) is not None

    def stop(self, run_id: int, outcome: str, error: str, grace_seconds: float) -> None:
        if self.withdraw(run_id):
            end_unbegun(self.listener, run_id, outcome, error)
        elif child := self._holder(run_id):
            child.stop(run_id, outcome, error, grace_seconds)

    def reload(self) -> None:
        for child in list(self._children):
            self._put_back(child.recall())
            child.retire()
        self._false_starts = 0
        self._dispatch_soon()

    async def close(self) -> None:
        self._closed = True
        self.reload()
        for child in self._children:
            child.stop(child.run_ids()[-1], Outcome.INTERRUPTED, CLOSING, 0)
        await self._wait_for_exits()
        for child in self._retired:
            child.end_retirement()
        await self._wait_for_exits()
        self._end_waiting(Outcome.INTERRUPTED, CLOSING)
        await asyncio.sleep(0)

    def child_ready(self, finished: int, seconds: float) -> None:
        if finished:
            self._false_starts = 0
            self._finished += finished
            fitting = int(finished * BATCH_SECONDS / max(seconds, 1e-6))
            self._batch_size = max(1, min(fitting, 4 * self._batch_size, MAX_BATCH))
        self._dispatch()

    def child_stalled(self, finished: int, unbegun: list[Order]) -> None:
        self._batch_size = max(1, finished // 4)
        self._put_back(unbegun)

    def child_retired(self, child: TaskProcessHandle, unbegun: list[Order]) -> None:
        self._children.remove(child)
        self._retired.append(child)
        child.process.exited.add_done_callback(lambda _: self._retired.remove(child))
        for oldest in self._retired[: -max(MAX_RETIRED, self.slots)]:
            oldest.end_retirement()
        if child.proven:
            self._false_starts = 0
        self._put_back(unbegun)

    def child_gone(self, child: TaskProcessHandle, unbegun: list[Order], cause: str) -> None:
        self._children.remove(child)
        self._put_back(unbegun)
        if child.proven:
            self._false_starts = 0
        elif not self._closed:
            self._note_false_start(cause)

    async def _wait_for_exits(self) -> None:
        if exits := [child.process.exited for child in (*self._children, *self._retired)]:
            await asyncio.wait(exits, timeout=CLOSE_SECONDS)

    def _holder(self, run_id: int) -> TaskProcessHandle | None:
        return next((child for child in self._children if run_id in child.run_ids()), None)

    def _put_back(self, orders: list[Order]) -> None:
        for run_id, call in reversed(orders):
            self._waiting[run_id] = call
            self._waiting.move_to_end(run_id, last=False)
        self._dispatch_soon()

    def _end_waiting(self, outcome: str, error: str) -> None:
        while self._waiting:
            end_unbegun(self.listener, self._waiting.popitem(last=False)[0], outcome, error)

    def _dispatch_soon(self) -> None:
        """On the loop's next turn, so that all that is submitted in this one can share a batch."""
        if not self._dispatch_due:
            self._dispatch_due = True
            self._loop.call_soon(self._dispatch)

    def _dispatch(self) -> None:
        self._dispatch_due = False
        if self._closed:
            return
        for child in self._children:
            if child.idle and self._waiting:
                child.give(self._take_batch())
        if all(child.retiring for child in self._children):
            if self._waiting or (self._warm and not self._false_starts):
                self._spawn()
        elif self._waiting and not self._growth_due and self._can_grow():
            self._growth_due = True
            self._loop.call_later(PATIENCE_SECONDS, self._grow_if_slow, self._finished)

    def _take_batch(self) -> list[Order]:
        batch, size = [], 0
        for _ in range(min(self._batch_size, len(self._waiting))):
            order = self._waiting.popitem(last=False)
            batch.append(order)
            size += len(order[1])
            if size > MAX_BATCH_BYTES:
                break
        return batch

    def _can_grow(self) -> bool:
        return len(self._children) < self.slots and any(child.started for child in self._children)

    def _grow_if_slow(self, finished_before: int) -> None:
        self._growth_due = False
        started = sum(child.started for child in self._children)
        if self._finished - finished_before < BRISK_TASKS * started and not self._closed:
            spare = sum(child.idle or not child.started for child in self._children)
            for _ in range(len(self._waiting) - spare):
                if not self._spawn():
                    break
        self._dispatch()

    def _spawn(self) -> bool:
        if not self._may_spawn or len(self._children) >= self.slots:
            return False
        try:
            self._children.append(TaskProcessHandle(self, self._guardian))
        except (OSError, SettingNotPortable) as error:
            self._note_false_start(str(error))
            return False
        return True

    def _note_false_start(self, cause: str) -> None:
        error = f"The process for Python tasks could not start. {cause}"
        logger.warning("%s", error)
        self._false_starts += 1
        if self._false_starts >= MAX_FALSE_STARTS and not self._children:
            self._end_waiting(Outcome.FAILED, error)
        if self._may_spawn:
            self._may_spawn = False
            self._loop.call_later(RESTART_SECONDS, self._allow_spawning)

    def _allow_spawning(self) -> None:
        self._may_spawn = True
        self._dispatch()
