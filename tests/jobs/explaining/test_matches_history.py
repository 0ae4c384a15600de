"""Whatever people and faults have done, each second's verdict is what a model beside the jobs says of it."""

import os

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import invariant, rule, run_state_machine_as_test

from jobs import explaining
from jobs.models import Job
from runs.models import Run
from tests.jobs.scheduler.test_every_fire_time import JOB, Installation
from tests.support.stepping import at, seconds


class ExplainedInstallation(Installation):
    """The model knows which times must have a run. This also records the grid that each second lay on."""

    def __init__(self):
        super().__init__()
        self.grid, self.cancelled_at, self.seen_to = {}, {}, 0

    @invariant()
    def note_the_grid(self):
        """Called after each step, in which either time passes or someone acts."""
        for job in self.jobs:
            self.grid.setdefault(job.pk, set()).update(job.grid(self.seen_to + 1, self.now))
            if job.cancelled:
                self.cancelled_at.setdefault(job.pk, self.now)
        self.seen_to = self.now

    @rule(index=JOB)
    def someone_asks(self, index):
        self.compare(self.jobs[index], range(self.now - 8, self.now + 8))

    def everything_ends(self):
        for job in self.jobs:
            times = {time + step for time in job.expected_times | self.grid[job.pk] for step in (0, 1)}
            self.compare(job, sorted(times)[:: max(1, len(times) // 25) | 1])

    def compare(self, job, times):
        stored, runs = Job.objects.get(pk=job.pk), self.accounted(job)
        manual = {seconds(r.scheduled_for): r for r in Run.objects.filter(job_id=job.pk, trigger="manual")}
        for time in times:
            answer = explaining.explain(self.world.caller, stored, at(time))
            if time in runs:
                assert (answer.verdict, answer.run) == (runs[time].status, runs[time]), (time, answer.detail)
            elif not (time in manual and answer.run and answer.run.trigger == "manual"):
                assert (answer.verdict, answer.run) == (self.expected(job, time), None), (time, answer.detail)
                assert "no run was recorded" not in answer.detail
            else:
                assert self.expected(job, time) == "not_scheduled"

    def expected(self, job, time):
        due = time + job.jitter
        on_grid = bool(job.grid(time, time))
        if due <= self.now and time in job.expected_times:
            return "overdue"
        running = job.paused_at is None and not job.cancelled
        resumed_by_then = job.paused_until is not None and job.paused_until <= due
        ahead = time > (job.counted_to if running else max(job.expected_times, default=0))
        if time in job.expected_times or (on_grid and ahead and (running or resumed_by_then)):
            return "upcoming"
        if due > self.cancelled_at.get(job.pk, due):
            return "not_scheduled"
        return "paused" if time in self.grid[job.pk] or (time > self.now and on_grid) else "not_scheduled"


@pytest.mark.slow
@pytest.mark.usefixtures("world")
@pytest.mark.parametrize("min_burst_jobs", [5000, 1], ids=["fired when due", "fired ahead"])
def test_each_verdict_matches_what_happened(monkeypatch, min_burst_jobs):
    """TEST_MODEL_EXAMPLES and TEST_MODEL_SEED ask for a longer search, or another."""
    monkeypatch.setattr("jobs.scheduler.due._RUNS_PER_STEP", 4)
    monkeypatch.setattr("jobs.scheduler.firing._MAX_RUNS_PER_OPERATION", 2)
    monkeypatch.setattr("jobs.scheduler.fire_ahead.MIN_BURST_JOBS", min_burst_jobs)
    monkeypatch.setattr("jobs.schedules.jitter_offset", lambda seed, jitter: at(jitter) - at(0))
    run_state_machine_as_test(
        seed(int(os.environ.get("TEST_MODEL_SEED", 2027)) + min_burst_jobs)(ExplainedInstallation),
        settings=settings(
            max_examples=int(os.environ.get("TEST_MODEL_EXAMPLES", 4)),
            stateful_step_count=40,
            deadline=None,
            database=None,
            phases=[Phase.generate],  # Shrinking a failure would take many minutes.
            suppress_health_check=list(HealthCheck),
        ),
    )
