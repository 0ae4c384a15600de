"""`job run`, which can wait for the run and stand in for its command."""

import json
import time
from argparse import ArgumentParser

from django.core.management.base import CommandError

from jobs import operations
from jobs.explaining import existing_runs
from jobs.explaining.answer import Question
from jobs.management.job_subcommands.base import IN_ITS_ZONE, Verb, add_job, instant, up_to, words
from jobs.management.lookups import shell_caller
from runs.api.serializers import RunDetailSerializer
from runs.db import clock
from runs.formats.humanize import escape_controls
from runs.models import Attempt, Run
from runs.models.states import Status
from runs.queue import wait_reasons

GAVE_UP = 124  # as with timeout(1)
_LOOK_EVERY = 0.25
_TELL_AFTER = 2  # a shorter wait needs no explanation


class RunNow(Verb):
    summary = "Have a worker run a job now, once. Its schedule does not move."
    examples = ("run sales-report", "run sales-report --wait --timeout 600 > report.txt")

    @classmethod
    def add_arguments(cls, parser: ArgumentParser) -> None:
        add_job(parser)
        parser.add_argument(
            "--wait",
            action="store_true",
            help="Wait for its end, retries included, and print the last attempt's output. "
            "The exit status is 0 for a success, else the command's own, else 1.",
        )
        told = f"With --wait: stop waiting after this long, with status {GAVE_UP}. The run goes on."
        parser.add_argument("--timeout", metavar="SECONDS", type=up_to(10**9), help=told)
        told = f"The time that the run is for; by default now. {IN_ITS_ZONE}"
        parser.add_argument("--scheduled-for", metavar="TIME", type=instant, help=told)
        told = "Given again, it makes no second run, but answers with the first."
        parser.add_argument("--idempotency-key", metavar="KEY", type=words, help=told)

    def perform(self) -> None:
        if self.options["timeout"] and not self.options["wait"]:
            raise CommandError("--timeout limits --wait. Give both, or neither.")
        run, new = operations.run_now(
            shell_caller(),
            self.job.pk,
            scheduled_for=self.options["scheduled_for"],
            request_key=self.options["idempotency_key"],
        )
        if self.options["wait"]:
            self._conclude(self._wait(run.pk))
            return
        state = "is queued" if new else f"was made earlier with that key: {run.status}"
        if run.status == Status.SKIPPED:
            state = f"was skipped. {run.get_reason_display()}"
        line = f"Run {run.pk} of job {self.job.pk} ({self.job.name}) {state}."
        self.screen.result(RunDetailSerializer(run).data, line)
        if run.status == Status.WAITING and (
            nobody := wait_reasons.explain_unserved_queue(run.queue, clock.now())
        ):
            self.screen.note(nobody)

    def _wait(self, run_id: int) -> Run:
        """The run once it has ended, or as it is when the time is up."""
        began, told, timeout = time.monotonic(), None, self.options["timeout"]
        try:
            while run := Run.objects.filter(pk=run_id).defer("target_json").first():
                waited = time.monotonic() - began
                if run.finished_at or (timeout and waited >= timeout):
                    return run
                if run.status == Status.WAITING and waited >= _TELL_AFTER and told != run.attempt:
                    told = run.attempt
                    self.screen.note(self._story(run))
                time.sleep(_LOOK_EVERY)
        except KeyboardInterrupt:
            raise CommandError(f"Stopped waiting. Run {run_id} goes on.", returncode=130) from None
        raise CommandError(f"Run {run_id} is gone: its job has been deleted.")

    def _conclude(self, run: Run) -> None:
        last = Attempt.objects.filter(run_id=run.pk, number=run.attempt).first()
        if self.screen.as_json:
            self.screen.json(RunDetailSerializer(run).data)
        elif run.finished_at:
            self.screen.output(last.output if last else "")
            if run.result is not None:
                self.screen.say(json.dumps(run.result))
        self.screen.out.flush()
        if not run.finished_at:
            raise CommandError(f"Stopped waiting. Run {run.pk} is still {run.status}.", returncode=GAVE_UP)
        if run.status != Status.SUCCEEDED:
            code = last.exit_code if last and run.status == Status.FAILED else None
            # A shell's way to say that a signal ended it.
            status = 128 - code if code and code < 0 else code or 1
            raise CommandError(escape_controls(self._story(run)), returncode=status)

    def _story(self, run: Run) -> str:
        asked = Question(self.job, run.scheduled_for, clock.now(), may_see_runs=True)
        return existing_runs.explain_run(asked, run, run.scheduled_for).detail
