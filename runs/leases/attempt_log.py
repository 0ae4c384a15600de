"""Logs the end of each attempt. A run that has failed for good is the one error, which trackers report."""

import json
import logging
from collections.abc import Sequence
from functools import partial
from typing import Any

from django.db import transaction

from runs.formats.humanize import error_summary
from runs.models import Run
from runs.models.states import Kind, Outcome, Status

logger = logging.getLogger(__name__)

_End = tuple[Any, dict[str, Any], dict[str, Any]]  # the run as it was, its attempt, and the run's new values
_MESSAGE = "Attempt %(outcome)s, run %(status)s.%(why)s"


def write(ends: Sequence[_End]) -> None:
    """Log once the transaction has committed: one that is rolled back is tried again."""
    if not logger.isEnabledFor(logging.DEBUG):
        ends = [end for end in ends if end[1]["outcome"] != Outcome.SUCCEEDED]
    if ends:
        tasks = _task_paths([run.id for run, _, row in ends if row["status"] == Status.FAILED])
        transaction.on_commit(partial(_log, ends, tasks), robust=True)


def _task_paths(run_ids: list[int]) -> dict[int, str]:
    paths = {}
    targets = Run.objects.filter(pk__in=run_ids, kind=Kind.PYTHON).values_list("id", "target_json")
    for run_id, target in targets:
        try:
            paths[run_id] = str(json.loads(target)["task"])
        except (ValueError, LookupError, TypeError, RecursionError):  # That is why the run has failed.
            continue
    return paths


def _crash_report(attempt: dict[str, Any]) -> str:
    """Return the traceback that Python printed as the task's process crashed, if it did."""
    _, heading, rest = attempt["output"].rpartition("Fatal Python error: ")
    return f"\n{heading}{rest}".rstrip() if heading and attempt["exit_code"] else ""


def _log(ends: Sequence[_End], tasks: dict[int, str]) -> None:
    for run, attempt, row in ends:
        error = attempt["error"]
        states = {"outcome": str(attempt["outcome"]), "status": str(row["status"])}
        extra = {"job": run.job_id, "run": run.id, "attempt": run.attempt, **states}
        values = {**states, "why": error and f" {error_summary(error)}"}
        if row["status"] != Status.FAILED:
            level = logging.DEBUG if attempt["outcome"] == Outcome.SUCCEEDED else logging.WARNING
            logger.log(level, _MESSAGE, values, extra=extra)
            continue
        task = tasks.get(run.id)
        # Trackers group records by their template, so it names the task or the job.
        subject = f" (task {task})" if task else f" (job {run.job_id})" if run.job_id else ""
        values["details"] = f"\n{error}" if "\n" in error else _crash_report(attempt) if task else ""
        template = _MESSAGE + subject.replace("%", "%%") + "%(details)s"
        logger.error(template, values, extra={**extra, "task": task})
