"""What the manual promises of limits and turns, as plain arithmetic on the unfinished runs.

Nothing here comes from `runs.limits`. The test gives the settings, and the claims give the starts.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from tests.support.stepping import seconds

BURST_SECONDS = 0.1  # of unused rate that is kept
_ROUNDING = 1e-3


class Limit(NamedTuple):
    name: tuple  # ("queue", name), ("quota", team id) or ("key", team id, key)
    max_running: int | None = None
    max_per_second: float | None = None


def key_of(run):
    return Limit(("key", run.team_id, run.limit_key), run.limit_max_running, run.limit_max_per_second)


def _waits_for_a_slot(run, now):
    """Return whether the run is due, and is kept neither by a backoff nor by its own job."""
    return run.status == "waiting" and run.stage != "held" and seconds(max(run.due_at, run.ready_at)) <= now


class Limits:
    def __init__(self):
        self.paused_queues = set()
        self._settings = {}  # of queues and quotas, by name
        self._starts = defaultdict(list)  # by the limit's name: (time, the rate that applied)

    def set(self, name, max_running, max_per_second):
        self._settings[name] = Limit(name, max_running, max_per_second)
        # A changed rate may start afresh, or count what came before.
        self._starts[name] = [
            (at, rate if rate == max_per_second else None) for at, rate in self._starts[name]
        ]

    def of(self, run):
        names = [("queue", run.queue), ("quota", run.team_id)]
        return [self._settings.get(name, Limit(name)) for name in names] + [key_of(run)] * bool(run.limit_key)

    def check_starts(self, started, runs, now):
        """Record one claim's runs, and assert that they exceed no limit. `runs` are all unfinished runs."""
        running = self._by_name(run for run in runs if run.status == "running")
        for run in started:
            assert run.queue not in self.paused_queues
            for name, _, rate in self.of(run):
                assert len(running[name]) <= _strictest(running[name]), f"{name} exceeded its max_running"
                if rate:
                    self._starts[name].append((now, rate))
                    for count, since in enumerate(reversed(self._starts_at(name, rate)), 1):
                        allowed = 1 + (now - since + BURST_SECONDS + _ROUNDING) * rate
                        assert count <= allowed, f"{name} exceeded its max_per_second"

    def surely_free(self, runs, now):
        """Return the waiting runs that no limit could hold.

        A key's runs start in order. So one may rightly wait for another with stricter numbers, or for a
        moment for one that is in another queue.
        """
        running = self._by_name(run for run in runs if run.status == "running")
        closed = set()
        for name, limits in self._by_name(runs).items():
            gap = max((1 / limit.max_per_second for limit in limits if limit.max_per_second), default=0)
            if len(running[name]) >= _strictest(limits) or any(
                now - at < gap for at, _ in self._starts[name]
            ):
                closed.add(name)
        waiting = [run for run in runs if _waits_for_a_slot(run, now) and run.queue not in self.paused_queues]
        places = {(key_of(run).name, run.queue, run.kind, run.lane) for run in waiting}
        closed |= {name for name, count in Counter(name for name, *_ in places).items() if count > 1}
        return [run for run in waiting if closed.isdisjoint(limit.name for limit in self.of(run))]

    def surely_held(self, runs, now):
        """Return the ids of the waiting runs that their key or their team's quota keeps from starting."""
        running = self._by_name(run for run in runs if run.status == "running")

        def is_closed(limit):
            name, _, rate = limit
            too_soon = rate and any(now - at < 1 / rate - BURST_SECONDS for at in self._starts_at(name, rate))
            return too_soon or len(running[name]) >= _strictest([limit, *running[name]])

        return {
            run.pk for run in runs if _waits_for_a_slot(run, now) and any(map(is_closed, self.of(run)[1:]))
        }

    def _by_name(self, runs):
        """Return, by the limit's name, its numbers for each of the runs that are under it."""
        found = defaultdict(list)
        for run in runs:
            for limit in self.of(run):
                found[limit.name].append(limit)
        return found

    def _starts_at(self, name, rate):
        return [at for at, its in self._starts[name] if its == rate]


def _strictest(limits):
    return min((limit.max_running for limit in limits if limit.max_running), default=float("inf"))


class Turns:
    """Counts one worker's slots that other teams have had while a team had a run that could start."""

    def __init__(self):
        self._passed = {}  # by (a waiting team, the group of runs that compete as equals)

    def check(self, started, passed_over):
        """Assert that no team has had two slots in a row ahead of a team that could have used one."""
        served = Counter((run.team_id, _group(run)) for run in started)
        waiting = {(run.team_id, _group(run)) for run in passed_over}
        self._passed = {each: self._passed.get(each, Counter()) for each in waiting}
        for (team, group), others in self._passed.items():
            own = served[team, group]
            if own:
                others.clear()
            for (other, its_group), count in served.items():
                if its_group == group and other != team:
                    assert others[other] + count <= own + 1, f"team {other} took the turn of team {team}"
                    others[other] += 0 if own else count


def _group(run):
    return run.queue, run.kind, run.lane, run.priority
