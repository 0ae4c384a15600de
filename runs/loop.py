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

from runs import clock, signs
from runs.alive import AliveFile
from runs.database import OUTAGES
from runs.floor import SPARING
from runs.signs import Sign

logger = logging.getLogger(__name__)

GATHER_SECONDS = 0.025  # between steps, so that a steady trickle of work still makes batches
_BEAT = 0.1
_RETRY_SECONDS = 0.5


def spare_the_collector() -> None:
    """A batch is thousands of short-lived objects. By default it sets off dozens of collections."""
    gc.freeze()
    gc.set_threshold(50_000)


@dataclass
class Chore:
    """A step that does a bounded amount of work and says how much. It is repeated until that is none."""

    step: Callable[..., int]  # takes `now`
    every: float
    background: bool = False  # rests for as long as it has worked, to leave the database to the others
    after_outage: float = 0
    sign: Sign | None = None  # spares the step when there is nothing for it
    from_floor: bool = False  # the step also takes `since`, its sign's floor
    at: float = 0  # monotonic: when to look again

    def do(self, now: datetime) -> int:
        began = time.monotonic()
        done = (
            self.step(now, since=self.sign.floor.get()) if self.sign and self.from_floor else self.step(now)
        )
        ended = time.monotonic()
        if done:
            self.at = max(ended + (ended - began) * self.background, began + GATHER_SECONDS)
        else:
            self.wait(ended + (0 if self.sign else SPARING * (ended - began)))
        return done

    def wait(self, since: float, at_most: float = math.inf) -> None:
        # On a common beat, so that idle chores wake together and share a statement.
        self.at = min(round((since + self.every) / _BEAT) * _BEAT, since + at_most)


class Chores:
    def __init__(self, chores: list[Chore]) -> None:
        self.chores = chores
        self.down_since: float | None = None
        self._retry_at = 0.0
        self._alive = AliveFile()
        self._start_over()  # for all that a new process knows, an outage has just ended

    @property
    def next_at(self) -> float:
        return max(self._retry_at, min(chore.at for chore in self.chores))

    @property
    def resting(self) -> bool:
        """Whether the database has failed just now."""
        return time.monotonic() < self._retry_at

    def do_due(self) -> int:
        """One step of each chore whose time has come. A chore's failure costs the others nothing."""
        done = 0
        for chore in self._with_work():
            if not self.resting:
                with self.surviving():
                    done += chore.do(clock.now())
        return done

    def _with_work(self) -> list[Chore]:
        moment, was_down = time.monotonic(), self.down_since is not None
        chores = [chore for chore in self.chores if chore.at <= moment and not self.resting]
        with_work = []
        for chore in chores:
            chore.at = moment + _RETRY_SECONDS
        if chores:
            with self.surviving():
                now, dues = signs.read([chore.sign for chore in chores if chore.sign])
                moment = time.monotonic()
                for chore in chores:
                    due = dues[chore.sign] if chore.sign else now
                    if due and due <= now:
                        with_work.append(chore)
                    else:
                        chore.wait(moment, (due - now).total_seconds() if due else math.inf)
        # If that statement ended an outage, every chore has just been given a new time.
        return [] if was_down else with_work

    def do_all(self, now: datetime) -> int:
        """All that there is to do as of `now`, and all that follows from it. Failures are the caller's."""
        total = 0
        while done := sum(chore.step(now) for chore in self.chores):
            total += done
        return total

    def hasten(self, *steps: Callable[[datetime], int]) -> None:
        for chore in self.chores:
            if chore.step in steps:
                chore.at = 0

    @contextmanager
    def surviving(self) -> Iterator[None]:
        """Log a failure and go on. A command's dead connection stays dead unless it is closed."""
        try:
            yield
        except OUTAGES as error:
            if self.down_since is None:
                logger.error("The database failed; trying again. %s", " ".join(str(error).split()))
                self.down_since = time.monotonic()
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            db.connection.close()
        except Exception:
            logger.exception("A step failed; trying again.")
            db.connection.close()
        else:
            if self.down_since is not None:
                logger.info("The database answers again.")
                self.down_since = None
                self._start_over()
        self._alive.touch()  # also after a failure: a restart would not bring the database back

    def _start_over(self) -> None:
        for chore in self.chores:
            chore.at = time.monotonic() + chore.after_outage
