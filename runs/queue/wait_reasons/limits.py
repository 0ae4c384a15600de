"""The limits of a key, a quota and a queue as reasons to wait, with the running runs that fill them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

from runs.formats.humanize import format_number
from runs.limits.queues import load_queues
from runs.limits.teams import load_quotas
from runs.models import Queue, TeamQuota
from runs.queue.wait_reasons.holders import Holder, Holders
from runs.queue.wait_reasons.reason import Cause, WaitReason

_QUOTA_NAME = "The team's quota"


class LimitedRun(Protocol):
    """The columns that say which limits apply to a run."""

    @property
    def team_id(self) -> int: ...
    @property
    def queue(self) -> str: ...
    @property
    def limit_key(self) -> str: ...
    @property
    def limit_max_running(self) -> int | None: ...


class _Limit(NamedTuple):
    cause: Cause
    name: str
    max_running: int | None
    holders: Holders


class LimitUsage:
    """The limits on some runs, and who fills them. Each thing is read once, when it is first needed."""

    def __init__(self, runs: Iterable[LimitedRun], holders: Callable[[], Sequence[Holder]]) -> None:
        self._runs, self._holders = list(runs), holders

    @cached_property
    def queues(self) -> dict[str, Queue]:
        return load_queues(run.queue for run in self._runs)

    @cached_property
    def quotas(self) -> dict[int, TeamQuota]:
        return load_quotas(run.team_id for run in self._runs)

    def full(self, run: LimitedRun) -> Iterator[WaitReason]:
        """Yield a reason for each `max_running` that applies to the run and has no room."""
        for cause, name, max_running, holders in self._limits(run):
            if max_running and len(holders) >= max_running:
                yield WaitReason(
                    cause, f"{name} is at its limit of {max_running:,} running at once.", holders
                )

    def rates(self, run: LimitedRun, key_rate: float | None) -> Iterator[WaitReason]:
        """Yield a reason for each `max_per_second` that applies to the run."""
        quota, queue = self.quotas.get(run.team_id), self.queues[run.queue]
        for name, rate in (
            (_key_name(run), key_rate),
            (_QUOTA_NAME, quota and quota.max_per_second),
            (f"The queue {queue}", None if queue.paused else queue.max_per_second),
        ):
            if rate:
                yield WaitReason(Cause.RATE, f"{name} lets at most {format_number(rate)} start a second.")

    def _limits(self, run: LimitedRun) -> Iterator[_Limit]:
        if run.limit_key:
            holders = self._grouped[Cause.KEY, run.team_id, run.limit_key]
            # As in the key's gate, the strictest of the run's own number and the running runs' applies.
            numbers = [run.limit_max_running, *(holder.limit_max_running for holder in holders.runs)]
            yield _Limit(Cause.KEY, _key_name(run), min(filter(None, numbers), default=None), holders)
        if (quota := self.quotas.get(run.team_id)) and quota.max_running:
            yield _Limit(Cause.QUOTA, _QUOTA_NAME, quota.max_running, self._grouped[Cause.QUOTA, run.team_id])
        if (queue := self.queues[run.queue]).max_running and not queue.paused:
            holders = self._grouped[Cause.QUEUE_LIMIT, run.queue]
            yield _Limit(Cause.QUEUE_LIMIT, f"The queue {queue}", queue.max_running, holders)

    @cached_property
    def _grouped(self) -> dict[Hashable, Holders]:
        grouped: dict[Hashable, list[Holder]] = defaultdict(list)
        for holder in self._holders():
            grouped[Cause.KEY, holder.team_id, holder.limit_key].append(holder)
            grouped[Cause.QUOTA, holder.team_id].append(holder)
            grouped[Cause.QUEUE_LIMIT, holder.queue].append(holder)
        return defaultdict(Holders, {limit: Holders(runs) for limit, runs in grouped.items()})


def _key_name(run: LimitedRun) -> str:
    return f"The key “{run.limit_key}”"
