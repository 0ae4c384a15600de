"""How many runs a worker should ask for."""

import math
import os
from collections import Counter, deque

from runs.leases import Capacity
from runs.models.states import Kind
from runs.worker import free_memory

# A few slots cannot fill a batch, so a worker also claims as many as it has finished within the last
# moment. Only quick runs count: what is claimed behind a slow one would only have to be handed back.
_MOMENT = 0.25
_QUICK = 0.1
_MOST_AHEAD = 1000
_MOST_TASKS = 16  # each is a process of 60 MB or more, and a container sees all the cores of its host
_MOST_COMMANDS = 256


class Slots:
    def __init__(self, concurrency: int | None) -> None:
        """With `concurrency`, that many for all kinds together; else each kind has its own."""
        cores = os.cpu_count() or 1
        own = {Kind.HTTP: 256, Kind.COMMAND: max(16, cores), Kind.PYTHON: min(max(4, cores), _MOST_TASKS)}
        self.shared = concurrency is not None
        self.by_kind: dict[str, int] = {kind.value: concurrency or own[kind] for kind in Kind}
        self._least_commands = self.by_kind[Kind.COMMAND]
        self._asked_at = math.inf
        self._used: Counter[str] = Counter()
        self._quick: dict[str, deque[float]] = {kind: deque(maxlen=_MOST_AHEAD) for kind in self.by_kind}

    def make_room(self, long_commands: int) -> None:
        """Add a slot for each long command, while memory allows, so that no other is missed behind them."""
        roomy = long_commands and not self.shared and free_memory.is_plentiful()
        wanted = min(self._least_commands + long_commands, _MOST_COMMANDS) if roomy else 0
        self.by_kind[Kind.COMMAND] = max(wanted, self._least_commands)

    def take(self, kind: str) -> bool:
        """Returns whether a slot was free for it."""
        self._used[kind] += 1
        return self._used[kind] <= self.by_kind[kind]

    def give_back(self, kind: str) -> bool:
        """Returns whether that left a slot free."""
        self._used[kind] -= 1
        return self._used[kind] < self.by_kind[kind]

    def finished(self, kind: str, began: float, ended: float) -> None:
        if ended - began < _QUICK:
            self._quick[kind].append(ended)

    def wants(self, now: float) -> dict[str, Capacity]:
        # A slow database makes one exchange outlast the moment, and that is when batches matter most.
        since, self._asked_at = min(now - _MOMENT, self._asked_at), now
        return {kind: self._want(kind, since) for kind in self.by_kind}

    def _want(self, kind: str, since: float) -> Capacity:
        quick = self._quick[kind]
        while quick and quick[0] < since:
            quick.popleft()
        used = self._used.total() if self.shared else self._used[kind]
        free = self.by_kind[kind] - used
        ahead = len(quick) + min(free, 0) if used == self._used[kind] else 0
        return Capacity(max(free, 0), max(ahead, 0))
