"""Running steps over and over, through whatever the database does."""

import gc
import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from django import db

from runs.conf import conf
from runs.db import clock, disk
from runs.db.availability import OUTAGE_ERRORS
from runs.db.scan_cursor import SPARING
from runs.db.write_check import check_writes
from runs.loop import probes
from runs.loop.alive_file import AliveFile
from runs.loop.probes import WorkProbe

logger = logging.getLogger(__name__)

MIN_STEP_SECONDS = 0.025  # between steps, so that a steady trickle of work still makes batches
_BEAT = 0.1
_RETRY_SECONDS = 0.5
_SHORTEST_HOLD_UP = 2.0  # seconds; an idle loop may take half as long from one step to the next
# A nearly full disk takes some writes and refuses others. The log calls that one outage, which is over
# when writes have worked for this long.
_DISK_STEADY_SECONDS = 10.0


def tune_gc() -> None:
    """A batch is thousands of short-lived objects. By default it sets off dozens of collections."""
    gc.freeze()
    gc.set_threshold(50_000)


@dataclass
class LoopStep:
    """A step that does a bounded amount of work and says how much. It is repeated until that is none."""

    step: Callable[..., int]  # takes `now`
    every: float
    background: bool = False  # rests for as long as it has worked, to leave the database to the others
    after_outage: float = 0  # seconds to wait once the database takes writes again
    # For a step that judges other processes by their silence: a full disk may be what keeps them silent.
    check_writes_first: bool = False
    sign: WorkProbe | None = None  # spares the step when there is nothing for it
    uses_cursor: bool = False  # the step also takes `since`, its sign's floor
    at: float = 0  # monotonic: when to look again

    def do(self, now: datetime) -> int:
        if self.check_writes_first:
            check_writes()
        began = time.monotonic()
        done = (
            self.step(now, since=self.sign.floor.get()) if self.sign and self.uses_cursor else self.step(now)
        )
        ended = time.monotonic()
        if done:
            self.at = max(ended + (ended - began) * self.background, began + MIN_STEP_SECONDS)
        else:
            self.wait(ended + (0 if self.sign else SPARING * (ended - began)))
        return done

    def wait(self, since: float, at_most: float = math.inf) -> None:
        # On a common beat, so that idle chores wake together and share a statement.
        self.at = min(round((since + self.every) / _BEAT) * _BEAT, since + at_most)


class _OutageLog:
    """Logs the start and the end of an outage, and none of the failures between them."""

    def __init__(self) -> None:
        self._logged = False
        self._disk_failed_at: float | None = None

    def failed(self, error: db.Error) -> None:
        disk_problem, cause = disk.problem(error), " ".join(str(error).split())
        if disk_problem:
            if self._disk_failed_at is None:
                logger.error("The database failed; trying again. %s (%s)", disk_problem, cause)
            self._disk_failed_at = time.monotonic()
        elif not self._logged:
            logger.error("The database failed; trying again. %s", cause)
        self._logged = True

    def worked(self) -> None:
        if not self._logged:
            return
        if self._disk_failed_at is None:
            logger.info("The database answers again.")
        elif time.monotonic() > self._disk_failed_at + _DISK_STEADY_SECONDS:
            logger.info("The database takes writes again.")
        else:
            return
        self._logged, self._disk_failed_at = False, None


class Loop:
    def __init__(self, chores: list[LoopStep]) -> None:
        self.chores = chores
        # Monotonic. Set from a failure of the database until it has committed a write again.
        self.down_since: float | None = None
        self._retry_at = self._check_writes_at = 0.0
        self._stepped_at, self._held_up_until = time.monotonic(), -math.inf
        self._log = _OutageLog()
        self._alive = AliveFile()
        self._start_over()  # for all that a new process knows, an outage has just ended

    @property
    def next_at(self) -> float:
        return max(self._retry_at, min(chore.at for chore in self.chores))

    @property
    def resting(self) -> bool:
        """Whether the database has failed just now."""
        return time.monotonic() < self._retry_at

    def run_due(self) -> int:
        """One step of each chore whose time has come. A chore's failure costs the others nothing."""
        done = 0
        for chore in self._with_work():
            if not (self.resting or self._waits_for_others(chore)):
                with self.catch_failures():
                    done += chore.do(clock.now())
        return done

    def _waits_for_others(self, chore: LoopStep) -> bool:
        """Put off a chore that waits after an outage, if this loop has just been held up.

        A table lock or a paused machine raises no error, but keeps the other processes silent too.
        """
        if not chore.after_outage or time.monotonic() >= self._held_up_until + chore.after_outage:
            return False
        chore.at = self._held_up_until + chore.after_outage
        return True

    def _with_work(self) -> list[LoopStep]:
        moment, was_down = time.monotonic(), self.down_since is not None
        chores = [chore for chore in self.chores if chore.at <= moment and not self.resting]
        with_work = []
        for chore in chores:
            chore.at = moment + _RETRY_SECONDS
        if chores:
            with self.catch_failures():
                now, dues = probes.read([chore.sign for chore in chores if chore.sign])
                moment = time.monotonic()
                for chore in chores:
                    due = dues[chore.sign] if chore.sign else now
                    if due and due <= now:
                        with_work.append(chore)
                    else:
                        chore.wait(moment, (due - now).total_seconds() if due else math.inf)
        # Either the outage goes on, or it has just ended and every chore has been given a new time.
        return [] if was_down else with_work

    def run_all(self, now: datetime) -> int:
        """All that there is to do as of `now`, and all that follows from it. Failures are the caller's."""
        total = 0
        while done := sum(chore.step(now) for chore in self.chores):
            total += done
        return total

    def run_soon(self, *steps: Callable[[datetime], int]) -> None:
        for chore in self.chores:
            if chore.step in steps:
                chore.at = 0

    @contextmanager
    def catch_failures(self) -> Iterator[None]:
        """Log a failure and go on. A command's dead connection stays dead unless it is closed."""
        try:
            yield
        except OUTAGE_ERRORS as error:
            self._failed(error)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
        except Exception:
            logger.exception("A step failed; trying again.")
            db.connection.close()
        else:
            if self.down_since is not None and self._takes_writes():
                self.down_since = None
                self._start_over()
            if self.down_since is None:
                self._log.worked()
        moment = time.monotonic()
        if moment - self._stepped_at > max(conf.lease_seconds / 2, _SHORTEST_HOLD_UP):
            self._held_up_until = moment
        self._stepped_at = moment
        self._alive.touch()  # also after a failure: a restart would not bring the database back

    def _failed(self, error: db.Error) -> None:
        self._log.failed(error)
        if self.down_since is None:
            self.down_since = time.monotonic()
        if not disk.problem(error):  # On a full disk the connection is sound, and a new one may fail.
            db.connection.close()

    def _takes_writes(self) -> bool:
        """Try a write, at most once for each retry interval. The step that succeeded may only have read."""
        if time.monotonic() < self._check_writes_at:
            return False
        try:
            check_writes()
        except OUTAGE_ERRORS as error:
            # No rest follows from this: a smaller write, such as a renewal, may still fit.
            self._failed(error)
            self._check_writes_at = time.monotonic() + _RETRY_SECONDS
            return False
        except db.Error:
            logger.exception("The database answers, but refused a trial write.")
        return True

    def _start_over(self) -> None:
        for chore in self.chores:
            chore.at = time.monotonic() + chore.after_outage
