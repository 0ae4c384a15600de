"""A backend for Django's Tasks API. An enqueued task is a run without a job.

Each `@task` loads this module, perhaps before the models can be. The parts that need them come on first use.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.core import checks
from django.core.exceptions import ImproperlyConfigured

from runs.errors import Invalid
from runs.targets import task_frameworks

if TYPE_CHECKING:
    from django_tasks.backends.base import BaseTaskBackend

    from runs.backend.options import BackendOptions
else:
    BaseTaskBackend = task_frameworks.by_name(task_frameworks.DEFAULT).BaseTaskBackend

__all__ = ["AttemptFailed", "RunCancelled", "TickbookBackend"]


class AttemptFailed(Exception):
    """Stands in a result's errors for an attempt that raised nothing: its worker died, say."""


class RunCancelled(Exception):
    """Stands in a result's errors for a cancelled run, since the framework has no such status."""


class TickbookBackend(BaseTaskBackend):
    supports_async_task = True
    supports_defer = True
    supports_get_result = True
    supports_priority = True

    @cached_property
    def framework(self) -> task_frameworks.Framework:
        """Both read the setting TASKS and make a backend of their own, without telling it who they are."""
        makers = (
            each for each in task_frameworks.imported() if self in each.backends.all(initialized_only=True)
        )
        return next(makers, task_frameworks.by_name(task_frameworks.DEFAULT))

    @property
    def task_class(self) -> Any:  # type: ignore[override]
        return self.framework.base.Task

    @cached_property
    def chosen(self) -> "BackendOptions":
        from runs.backend.options import BackendOptions

        try:
            return BackendOptions.read(self.options)
        except Invalid as error:
            raise ImproperlyConfigured(" ".join(self._mistakes(error))) from None

    def validate_task(self, task: Any) -> None:
        (task_frameworks.for_task(task) or self.framework).BaseTaskBackend.validate_task(self, task)

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        from runs.backend.enqueue import enqueue

        self.validate_task(task)
        return enqueue(self, task, args, kwargs)

    def get_result(self, result_id: str) -> Any:
        from runs.backend.results import find

        return find(self, result_id)

    def check(self, **kwargs: Any) -> list[checks.CheckMessage]:
        from runs.backend.options import BackendOptions

        try:
            BackendOptions.read(self.options)
        except Invalid as error:
            return [checks.Error(mistake, id="tickbook.E010") for mistake in self._mistakes(error)]
        return []

    def _mistakes(self, error: Invalid) -> Iterator[str]:
        for name, why in error.flat():
            yield f"TASKS[{self.alias!r}]['OPTIONS'], {name}: {why}"
