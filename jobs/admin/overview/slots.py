"""The overview's table of slots: how many each worker has in use, and who has them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from runs.access.callers import teams_of
from runs.access.permissions import VIEW_QUEUE
from runs.admin.common import job_links
from runs.admin.common.job_links import JobLink
from runs.protocol import SlotPool
from runs.queue.wait_reasons import Viewer
from runs.queue.wait_reasons.holders import Holders
from runs.queue.wait_reasons.slots import KIND_NAMES, SlotUsage, WorkerPool

_MAX_WORKERS = 12
_MIN_WORKERS_FOR_TOTALS = 4
_MAX_TEAMS = 3


class Share(NamedTuple):
    """How many of some slots a team, a job or a host has."""

    name: str
    runs: int
    url: str = ""


@dataclass
class SlotRow:
    """The slots for one kind of target, of one worker or of them all."""

    pool: SlotPool  # For all workers, this has the sums.
    holders: Holders
    shows_use: bool
    teams: tuple[Share, ...] = ()
    main: tuple[Share, ...] = ()  # the job and the host that have most of the slots

    @property
    def label(self) -> str:
        name = KIND_NAMES.get(self.pool.kind, self.pool.kind)
        return name[0].upper() + name[1:]


class SlotTable:
    """The totals if there are many workers, and the busiest workers."""

    def __init__(self, usage: SlotUsage, user: Any, viewer: Viewer) -> None:
        self._usage, self._viewer = usage, viewer
        # The use of a worker reveals every team's work. Full slots concern every team, so they always show.
        self._sees_use = user.has_perm(VIEW_QUEUE)
        workers = {each.name: each.slot_pools for each in usage.workers if each.slot_pools}
        names = sorted(workers, key=lambda name: self._load(workers[name]), reverse=True)[:_MAX_WORKERS]
        self.more = len(workers) - len(names)
        self.sections = [
            (name, self._rows([WorkerPool(name, pool) for pool in workers[name]])) for name in sorted(names)
        ]
        if len(workers) >= _MIN_WORKERS_FOR_TOTALS:
            pools = [WorkerPool(name, pool) for name in workers for pool in workers[name]]
            self.sections.insert(0, (f"All {len(workers):,} workers", self._rows(pools)))
        self._add_shares([row for _, rows in self.sections for row in rows], user)

    def _load(self, pools: list[SlotPool]) -> float:
        shares = (pool.regular_used / max(pool.regular, 1) for pool in pools if self._sees_use or pool.full)
        return max(shares, default=0)

    def _rows(self, pools: list[WorkerPool]) -> list[SlotRow]:
        rows = []
        for kind in dict.fromkeys(pool.kind for _, pool in pools):
            same = [each for each in pools if each.pool.kind == kind]
            total = SlotPool(
                kind,
                sum(pool.regular for _, pool in same),
                # A pool can shrink below its use, which frees no slot of another worker.
                sum(min(pool.regular_used, pool.regular) for _, pool in same),
                sum(pool.reserve for _, pool in same),
                sum(pool.reserve_used for _, pool in same),
                any(pool.memory_short for _, pool in same),
            )
            pool = same[0].pool if len(same) == 1 else total
            rows.append(SlotRow(pool, self._usage.holders(same), self._sees_use or pool.full))
        return rows

    def _add_shares(self, rows: list[SlotRow], user: Any) -> None:
        names = dict(teams_of(user).values_list("pk", "name")) if any(row.holders for row in rows) else {}
        jobs = [self._viewer.main_job(row.holders) for row in rows]
        links = job_links.find(user, (job[0] for job in jobs if job))
        for row in rows:
            row.teams, row.main = tuple(self._teams(row, names)), tuple(self._main(row, links))

    def _teams(self, row: SlotRow, names: dict[int, str]) -> Iterator[Share]:
        own = [Share(names[pk], len(runs)) for pk, runs in row.holders.by_team.items() if pk in names]
        shown = sorted(own, key=lambda share: (-share.runs, share.name))[:_MAX_TEAMS]
        yield from shown
        if row.shows_use and (rest := len(row.holders) - sum(share.runs for share in shown)):
            yield Share("other teams", rest)

    def _main(self, row: SlotRow, links: dict[int | None, JobLink]) -> Iterator[Share]:
        if job := self._viewer.main_job(row.holders):
            link = links.get(job[0])
            yield Share(link.name, job[1], link.url) if link else Share(f"Job {job[0]}", job[1])
        if host := self._viewer.main_host(row.holders):
            yield Share(*host)
