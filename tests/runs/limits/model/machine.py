"""A state machine that steps workers and operators through what they can do to limited runs."""

from collections import Counter
from dataclasses import dataclass, field

from django.contrib.auth.models import Group
from hypothesis import strategies as st
from hypothesis.stateful import initialize, rule

from jobs import operations
from jobs.scheduler.due import fire_catch_up_ranges, fire_due
from runs import leases
from runs.leases.loop_steps import queue_steps
from runs.loop.runner import Loop
from runs.metrics.rollup import roll_up
from runs.models import Run
from runs.protocol import Capacity, ClaimRequest
from runs.queue import operations as run_operations
from tests.runs.limits.model.rules import Limits, Turns, key_of
from tests.support.state_machines import WorldMachine
from tests.support.stepping import TARGET, at, seconds

LEASE, GRACE = 4, 3
TEAMS, QUEUES = ("red", "green", "blue"), ("default", "other")
TARGETS = {"http": TARGET, "command": {"type": "command", "command": ["true"]}}
NUMBERS = [(1, None), (2, None), (None, 0.4), (None, 10), (2, 1)]  # max_running, max_per_second
KEYS = [{"key": key, "max_running": n, "max_per_second": rate} for key in "ab" for n, rate in NUMBERS]
FIELDS = {
    "limit": st.none() | st.sampled_from(KEYS[: len(NUMBERS)]) | st.sampled_from(KEYS),
    "queue": st.sampled_from([QUEUES[0], *QUEUES]),
    "target": st.sampled_from([TARGET, *TARGETS.values()]),
    "priority": st.sampled_from([0, 0, 0, 5]),
    "overlap": st.sampled_from(["allow", "allow", "allow", "skip", "queue", "replace"]),
    "misfire": st.sampled_from(["skip", "run_all", "run_latest"]),
    "max_attempts": st.sampled_from([3, 1]),
}
DEFINITION = st.fixed_dictionaries(
    FIELDS | {"team": st.sampled_from([TEAMS[0], *TEAMS]), "every_seconds": st.sampled_from([2, 5, 11])}
)
JOBS = 5
JOB, WORKER, CHOICE = st.integers(0, JOBS - 1), st.integers(0, 2), st.integers(0, 20)
COLUMNS = (
    *("pk", "job_id", "team_id", "status", "stage", "queue", "kind", "lane", "priority", "overlap"),
    *("due_at", "ready_at", "limit_key", "limit_max_running", "limit_max_per_second"),
)
SETTING = st.sampled_from([(None, None), *NUMBERS])


@dataclass
class Worker:
    name: str
    queues: tuple
    slots: int  # regular slots, of each kind
    ahead: int = 0
    reserve: int = 0
    cut_off: bool = False
    runs: dict = field(default_factory=dict)  # each ClaimedRun, by id
    rotation: leases.Rotation = field(default_factory=leases.Rotation)
    turns: Turns = field(default_factory=Turns)

    def capacity(self, kind):
        uses = [run.slot for run in self.runs.values() if run.kind == kind]
        reserved = sum(use.reserve for use in uses)
        free = self.slots - (len(uses) - reserved)
        return Capacity(max(free, 0), max(self.ahead + min(free, 0), 0), self.reserve - reserved, uses)

    def leases(self):
        return [run.lease(self.name) for run in self.runs.values()]


class SharedFleet(WorldMachine):
    def __init__(self):
        super().__init__()
        self.teams = {name: Group.objects.create(name=name).pk for name in TEAMS}
        self.workers = [
            Worker("w1", ("*",), 1),
            Worker("w2", QUEUES[:1], 3, 2),
            Worker("w3", ("*",), 2, 0, 4),
        ]
        self.loop = Loop([step for step in queue_steps() if step.function is not roll_up])
        self.limits = Limits()
        self.held_seconds = Counter()  # by run id: how long a key or a quota has held it
        self.on_time = set()  # the ids of the waiting runs that are not missed

    @initialize(definitions=st.lists(DEFINITION, min_size=JOBS, max_size=JOBS), quota=SETTING, queue=SETTING)
    def create(self, definitions, quota, queue):
        fixed = {"starts_at": at(0), "misfire_grace_seconds": GRACE, "backoff_seconds": 2}
        self.jobs = [self.world.job(**fields, **fixed) for fields in definitions]
        self.set_quota(TEAMS[1], quota)
        self.set_queue(QUEUES[1], queue, paused=False)
        self.tick(1)

    # Time

    @rule(ticks=st.sampled_from([1, 2, 6]), workers=st.sampled_from(["claim", "claim and finish", "idle"]))
    def time_passes(self, ticks, workers):
        for _ in range(ticks):
            self.tick(1)
            for index in range(len(self.workers) * (workers != "idle")):
                self.worker_polls(index, "succeeded" if workers == "claim and finish" else None, count=1)

    @rule(lasts=st.sampled_from([0.0625, 0.25, 20]))
    def a_moment_or_an_outage_passes(self, lasts):
        self.tick(lasts)

    # Workers

    @rule(
        index=WORKER,
        outcome=st.sampled_from([None, "succeeded", "failed", "interrupted", "handed back"]),
        count=st.sampled_from([1, 9]),
    )
    def worker_polls(self, index, outcome, count):
        worker = self.workers[index]
        if worker.cut_off:
            return
        ended = worker.leases()[:count] if outcome else []
        if outcome == "handed back":
            assert not leases.release(ended, self.world.now)
        elif ended:
            self.world.report(*ended, outcome=outcome)
        for lease in ended:
            del worker.runs[lease.run_id]
        self.claim(worker)

    @rule(index=WORKER, dies=st.booleans())
    def worker_dies_or_is_cut_off_or_returns(self, index, dies):
        worker = self.workers[index]
        worker.cut_off = not (dies or worker.cut_off)
        if dies:
            worker.runs.clear()
        self.renew()

    # Operators

    @rule(index=JOB, count=st.sampled_from([1, 4]))
    def run_now(self, index, count):
        for _ in range(count):
            operations.run_now(self.world.caller, self.jobs[index].pk)

    @rule(index=JOB, change=st.one_of(st.fixed_dictionaries({name: FIELDS[name]}) for name in FIELDS))
    def edit(self, index, change):
        self.jobs[index] = operations.edit(self.world.caller, self.jobs[index].pk, change)

    @rule(index=JOB, limit=FIELDS["limit"])
    def edit_limit(self, index, limit):
        self.edit(index, {"limit": limit})
        for run in Run.objects.filter(job_id=self.jobs[index].pk, status="waiting", attempt=0):
            (*_, key), *numbers = key_of(run)
            assert [key, *numbers] == (list(limit.values()) if limit else ["", None, None])

    @rule(index=JOB, action=st.sampled_from(["pause", "pause and cancel", "resume", "resume", "backfill"]))
    def steer_a_job(self, index, action):
        caller, pk = self.world.caller, self.jobs[index].pk
        if action == "backfill":
            operations.backfill(caller, pk, at(self.now - 8), caller.now)
        elif action == "resume":
            operations.resume(caller, pk)
        else:
            operations.pause(caller, pk, cancel_waiting=action != "pause")

    @rule(choice=CHOICE, status=st.sampled_from(["waiting", "running", "failed", "cancelled"]))
    def cancel_or_retry_a_run(self, choice, status):
        if runs := list(Run.objects.filter(status=status).order_by("id")):
            run = runs[choice % len(runs)]
            (run_operations.retry if run.finished_at else run_operations.cancel)(self.world.caller, run.pk)

    @rule(team=st.sampled_from(TEAMS), setting=SETTING)
    def set_quota(self, team, setting):
        self.limits.set(("quota", self.teams[team]), *setting)
        run_operations.set_quota(self.world.caller, self.teams[team], _named(setting))

    @rule(queue=st.sampled_from(QUEUES), setting=SETTING, paused=st.sampled_from([False, False, True]))
    def set_queue(self, queue, setting, paused):
        self.limits.set(("queue", queue), *setting)
        (self.limits.paused_queues.add if paused else self.limits.paused_queues.discard)(queue)
        run_operations.set_queue(self.world.caller, queue, _named(setting) | {"paused": paused})

    # Steps, with their checks

    def tick(self, lasts):
        held = self.limits.surely_held(self.unfinished(), self.now)
        self.now += lasts
        self.world.go(self.now)
        self.renew()
        if held and lasts <= 1:  # Time in an outage counts towards a run's lateness.
            held &= self.limits.surely_held(self.unfinished(), self.now)
            self.held_seconds.update(dict.fromkeys(held, lasts))
        fire_due(self.world.now)
        fire_catch_up_ranges(self.world.now)
        self.upkeep()

    def renew(self):
        for worker in self.workers:
            if worker.runs and not worker.cut_off:
                held = worker.leases()
                restorable = [lease for lease in held if not worker.runs[lease.run_id].exclusive]
                renewal = leases.renew(held, self.world.now, restorable)
                worker.runs = {pk: run for pk, run in worker.runs.items() if pk not in renewal.lost}
                for pk, run in worker.runs.items():
                    run.exclusive = pk in renewal.exclusive

    def claim(self, worker):
        """Claim once, and check what the worker got and what it left. Return the claimed runs."""
        self.upkeep()
        capacity = {kind: worker.capacity(kind) for kind in TARGETS}
        request = ClaimRequest(worker.name, worker.queues, capacity)
        claims = leases.claim(request, self.world.now, worker.rotation).claims
        worker.runs |= {claim.run_id: claim for claim in claims}
        runs = self.unfinished()
        started = [run for run in runs if run.pk in {claim.run_id for claim in claims}]
        self.limits.check_starts(started, runs, self.now)
        for run in started:
            counted = any(limit.max_running for limit in self.limits.of(run))
            assert worker.runs[run.pk].exclusive == (counted or run.overlap != "allow")
        could_start = self.limits.surely_free(runs, self.now)
        for run in could_start:
            if worker.queues == ("*",) or run.queue in worker.queues:
                assert not worker.capacity(run.kind).free, f"run {run.pk} was left, with a slot free"
        worker.turns.check([run for run in started if not worker.runs[run.pk].slot.reserve], could_start)
        return claims

    def upkeep(self):
        """Run the queue's steps. Assert that no run is missed for the time that a key or quota held it."""
        self.loop.run_all(self.world.now)
        waiting = Run.objects.filter(status="waiting", lane=0, trigger="schedule", attempt=0)
        before, self.on_time = self.on_time, set(waiting.values_list("pk", flat=True))
        for run in Run.objects.filter(pk__in=before - self.on_time):
            if run.lane or run.reason == "misfire":
                late = self.now - seconds(run.due_at) - self.held_seconds[run.pk]
                assert late >= GRACE, f"run {run.pk} was missed while a limit held it"

    def unfinished(self):
        return list(Run.objects.filter(finished_at=None).order_by("id").values_list(*COLUMNS, named=True))

    def everything_ends(self):
        """With the workers dead and a new one at work, every run ends, although the limits stay."""
        for queue in list(self.limits.paused_queues):
            run_operations.set_queue(self.world.caller, queue, {"paused": False})
        self.limits.paused_queues.clear()
        for job in self.jobs:
            operations.resume(self.world.caller, job.pk)
            operations.edit(self.world.caller, job.pk, {"every_seconds": 10**6, "starts_at": at(10**6)})
        # A queue that nobody serves must not keep a key from the other. It may keep a job's turn.
        elsewhere = {run.job_id for run in self.unfinished() if run.queue != QUEUES[0]}
        self.drain(QUEUES[:1], lambda run: run.job_id not in elsewhere)
        self.drain(QUEUES, lambda run: True)

    def drain(self, queues, must_end):
        self.workers = [worker := Worker("last", queues, 100)]
        idle_ticks = 0
        while left := list(filter(must_end, self.unfinished())):
            assert idle_ticks < 8, f"runs stayed held: {[(run.pk, run.stage) for run in left]}"
            self.tick(3)  # The slowest rate allows a start in this time.
            idle_ticks += 1
            while self.claim(worker):
                self.world.report(*worker.leases())
                worker.runs.clear()
                idle_ticks = 0


def _named(setting):
    return dict(zip(("max_running", "max_per_second"), setting, strict=True))
