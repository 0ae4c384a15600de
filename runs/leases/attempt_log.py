"""Logs the end of each attempt. Only a run that has failed for good is an error, which trackers report."""

import logging
from collections.abc import Sequence
from functools import partial

from django.db import transaction

from runs.formats.humanize import error_summary
from runs.models.states import Status
from runs.models.typed_rows import AttemptRow, LeaseRow
from runs.protocol import Outcome
from runs.queue.stored_targets import task_paths

logger = logging.getLogger(__name__)

_Entries = Sequence[tuple[LeaseRow, AttemptRow, str]]  # The text is the run's new status.
_MESSAGE = "Attempt %(outcome)s, run %(status)s.%(why)s"


def write(entries: _Entries) -> None:
    """Log the attempts once the transaction has committed, since one that is rolled back is tried again."""
    if not logger.isEnabledFor(logging.DEBUG):
        entries = [entry for entry in entries if entry[1]["outcome"] != Outcome.SUCCEEDED]
    if entries:
        tasks = task_paths([run.id for run, _, status in entries if status == Status.FAILED])
        transaction.on_commit(partial(_log, entries, tasks), robust=True)


def _crash_report(attempt: AttemptRow) -> str:
    """Return the traceback that Python printed as the task's process crashed, if it did."""
    _, heading, rest = attempt["output"].rpartition("Fatal Python error: ")
    return f"\n{heading}{rest}".rstrip() if heading and attempt["exit_code"] else ""


def _log(entries: _Entries, tasks: dict[int, str]) -> None:
    for run, attempt, status in entries:
        error = attempt["error"]
        states = {"outcome": str(attempt["outcome"]), "status": str(status)}
        extra = {"job": run.job_id, "run": run.id, "attempt": run.attempt, **states}
        values = {**states, "why": error and f" {error_summary(error)}"}
        if status != Status.FAILED:
            level = logging.DEBUG if attempt["outcome"] == Outcome.SUCCEEDED else logging.WARNING
            logger.log(level, _MESSAGE, values, extra=extra)
            continue
        task = tasks.get(run.id)
        # Trackers group records by their template, so the template names the task or the job.
        subject = f" (task {task})" if task else f" (job {run.job_id})" if run.job_id else ""
        values["details"] = f"\n{error}" if "\n" in error else _crash_report(attempt) if task else ""
        template = _MESSAGE + subject.replace("%", "%%") + "%(details)s"
        logger.error(template, values, extra={**extra, "task": task})
