"""An attempt as the framework sees it, inside the task process: its TaskResult, context and signals."""

import json
import logging
from datetime import timedelta
from typing import Any

from django import db
from django.utils import timezone

from runs import context
from runs.backend import TickbookBackend, results
from runs.models import Run
from runs.protocol import Outcome
from runs.targets.task_frameworks import Framework

logger = logging.getLogger(__name__)


def _as_warning(record: logging.LogRecord) -> bool:
    """Lower the framework's record of a failure. The worker logs the one error, once it is committed."""
    if record.levelno == logging.ERROR:
        record.levelno, record.levelname = logging.WARNING, "WARNING"
    return True


class RunningTask:
    """Reads the run, so it is made only for a task or a receiver that will look."""

    def __init__(
        self, framework: Framework, task: Any, args: list[Any], kwargs: dict[str, Any], age: float
    ) -> None:
        began = timezone.now() - timedelta(seconds=age)  # So far the run has only the time of the claim.
        self._framework, self._facts = framework, context.current()
        self._sender: type = TickbookBackend
        self._last = False
        self.result = self._read(task) or self._from_facts(task, args, kwargs)
        self._set(last_attempted_at=began)
        if self._facts.attempt == 1:
            self._set(started_at=began)

    def context(self) -> Any:
        return self._framework.base.TaskContext(task_result=self.result)

    def announce(self) -> None:
        self._send(self._framework.signals.task_started)

    def succeeded(self, result_json: bytes) -> None:
        self._set(_return_value=json.loads(result_json or "null"))
        self._finish("SUCCESSFUL")

    def failed(self, error: str, *, for_good: bool) -> None:
        """Call while handling the exception: the framework's receiver logs it."""
        path, traceback = results.error_of(error, Outcome.FAILED)
        self.result.errors.append(
            self._framework.base.TaskError(exception_class_path=path, traceback=traceback)
        )
        self._framework.logger.addFilter(_as_warning)
        try:
            self._finish("FAILED" if for_good or self._last else "READY")
        finally:
            self._framework.logger.removeFilter(_as_warning)

    def _finish(self, status: str) -> None:
        self._set(status=self._framework.base.TaskResultStatus(status))
        self._set(finished_at=timezone.now() if self.result.is_finished else None)
        self._send(self._framework.signals.task_finished)

    def _send(self, signal: Any) -> None:
        # A receiver's exception is logged. It must not make a task that has done its work run again.
        signal.send_robust(self._sender, task_result=self.result)

    def _set(self, **fields: object) -> None:
        for name, value in fields.items():
            object.__setattr__(self.result, name, value)

    def _read(self, task: Any) -> Any:
        this = Run.objects.filter(pk=self._facts.run_id, attempt=self._facts.attempt).select_related("team")
        try:
            for run in this:
                self._last = bool(run.halt) or run.attempts_spent >= run.max_attempts
                alias = self._alias(task, run.team.name) if run.job_id is None else task.backend
                return results.describe(run, results.as_ordered(task, run, alias), alias)
        except db.Error as error:
            logger.warning("The task's result lacks its history, as the run could not be read: %s", error)
        return None

    def _alias(self, task: Any, team: str) -> str:
        """A run does not say which backend took it. Any of its team's will find it again."""
        backends = self._framework.backends
        for alias in (task.backend, *backends):
            if isinstance(backend := backends[alias], TickbookBackend) and backend.chosen.team == team:
                self._sender = type(backend)
                return str(alias)
        return str(task.backend)

    def _from_facts(self, task: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        base = self._framework.base
        return base.TaskResult(
            task=task,
            id=results.id_of(self._facts.run_id, self._facts.idempotency_key),
            status=base.TaskResultStatus.RUNNING,
            enqueued_at=None,
            started_at=None,
            last_attempted_at=None,
            finished_at=None,
            args=args,
            kwargs=kwargs,
            backend=task.backend,
            errors=[],
            worker_ids=[""] * self._facts.attempt,  # The framework counts attempts by these.
        )
