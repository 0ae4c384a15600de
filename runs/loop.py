"""Running steps over and over, through whatever the database does."""

import gc
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

from django import db

from runs import clock

logger = logging.getLogger(__name__)

GATHER_SECONDS = 0.025  # between steps, so that a steady trickle of work still makes batches
_RETRY_SECONDS = 0.5
_OUTAGES = (db.OperationalError, db.InterfaceError, db.InternalError)


def spare_the_collector() -> None:
    """A batch is thousands of short-lived objects. By default it sets off dozens of collections."""
    gc.freeze()
    gc.set_threshold(50_000)


@dataclass
class Chore:
    """A step that does a bounded amount of work and says how much. It is repeated until that is none."""

    step: Callable[[datetime], int]
    every: float
    background: bool = False  # rests for as long as it has worked, to leave the database to the others
    after_outage: float = 0
    next_due: Callable[[], datetime | None] | None = None  # when it next has work, if that can be known
    at: float = 0  # monotonic: when to look again

    def do(self, now: datetime, started: float) -> int:
        if self.next_due and ((due := self.next_due()) is None or due > now):
            self.at = started + min(self.every, (due - now).total_seconds() if due else self.every)
            return 0
        began = time.monotonic()
        done = self.step(now)
        ended = time.monotonic()
        rest = (ended - began) * self.background if done else self.every
        self.at = max(ended + rest, began + GATHER_SECONDS)
        return done


class Chores:
    def __init__(self, chores: list[Chore]) -> None:
        self.chores = chores
        self.down_since: float | None = None
        self._retry_at = 0.0

    @property
    def next_at(self) -> float:
        return max(self._retry_at, min(chore.at for chore in self.chores))

    @property
    def resting(self) -> bool:
        """Whether the database has failed just now."""
        return time.monotonic() < self._retry_at

    def do_due(self) -> int:
        """One step of each chore whose time has come. A chore's failure costs the others nothing."""
        done, now, started = 0, None, 0.0
        for chore in self.chores:
            if chore.at > time.monotonic() or self.resting:
                continue
            if chore.after_outage and self.down_since is not None:
                continue
            chore.at = time.monotonic() + _RETRY_SECONDS
            with self.surviving():
                if now is None or done:
                    now, started = clock.now(), time.monotonic()
                done += chore.do(now, started)
        return done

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
        except _OUTAGES as error:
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
                for chore in self.chores:
                    chore.at = time.monotonic() + chore.after_outage
