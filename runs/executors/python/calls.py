"""Calls one task, inside the task process, and turns whatever happens into a result or an error."""

import inspect
import json
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.utils import timezone

from runs import catalog, context
from runs.executors.output import bounded
from runs.text import json_problem

MAX_RESULT_BYTES = 1024 * 1024


class _Failure(Exception):
    """Its message says it all, with no traceback."""


class Caller:
    def __init__(self, task_modules: list[str]) -> None:
        self._task_modules = task_modules
        self._functions: dict[str, Callable[..., object]] = {}
        # Asking Django which connections are open costs more than a short task does.
        self._connections: set[BaseDatabaseWrapper] = set()
        connection_created.connect(self._note_connection)

    def call(
        self, path: str, args: list[Any], kwargs: dict[str, Any], facts: context.Facts
    ) -> tuple[bool, bytes]:
        """Whether it succeeded, with its result as JSON (nothing for None) or else its error."""
        context.set_current(facts)
        try:
            function = self._functions.get(path) or self._load(path)
            result = function(*args, **kwargs)
            return True, b"" if result is None else _encode(result)
        except BaseException as error:
            return False, bounded(_explain(error)).encode()
        finally:
            context.set_current(None)
            if self._connections:
                self._tidy_connections()

    def _load(self, path: str) -> Callable[..., object]:
        try:
            task = catalog.load(path, self._task_modules)
        except catalog.NotATask as refusal:
            raise _Failure(str(refusal)) from None
        except (Exception, SystemExit) as error:
            raise _Failure(f"The task {path} could not be imported.\n{_traceback(error)}") from None
        function: Callable[..., object] = task.call if inspect.iscoroutinefunction(task.func) else task.func
        self._functions[path] = partial(_call_with_context, task) if task.takes_context else function
        return self._functions[path]

    def _note_connection(self, connection: BaseDatabaseWrapper, **_: object) -> None:
        if threading.current_thread() is threading.main_thread():
            self._connections.add(connection)

    def _tidy_connections(self) -> None:
        for connection in list(self._connections):
            with suppress(Exception):  # The task's outcome stands, whatever state it left behind.
                if connection.in_atomic_block:
                    # Closing rolls it back, but Django would refuse to reconnect this object.
                    self._connections.discard(connection)
                    del connections[connection.alias]
                    connection.close()
                else:
                    connection.close_if_unusable_or_obsolete()
                    connection.queries_log.clear()
            if connection.connection is None:
                self._connections.discard(connection)


def _call_with_context(task: Any, /, *args: Any, **kwargs: Any) -> object:
    framework = catalog.framework_of(task)
    assert framework is not None
    run, now = context.current(), timezone.now()
    result = framework.TaskResult(
        task=task,
        id=str(run.run_id),
        status=framework.TaskResultStatus.RUNNING,
        enqueued_at=run.scheduled_for,
        started_at=now,
        last_attempted_at=now,
        finished_at=None,
        args=args,
        kwargs=kwargs,
        backend=task.backend,
        errors=[],
        worker_ids=["tickbook"] * run.attempt,  # The framework counts attempts by these.
    )
    return task.call(framework.TaskContext(task_result=result), *args, **kwargs)


def _encode(result: object) -> bytes:
    problem: str | None
    try:
        text = json.dumps(result, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        problem = f"{error}."
    else:
        data = text.encode(errors="replace")
        if len(data) > MAX_RESULT_BYTES:
            problem = f"It takes {len(data):,} bytes, and the limit is {MAX_RESULT_BYTES:,}."
        # Judged as it will be read back, so that tuples and integer keys pass.
        elif not (problem := json_problem(json.loads(text))):
            return data
    raise _Failure(f"The task ran, but its result cannot be stored as JSON. {problem}")


def _explain(error: BaseException) -> str:
    if isinstance(error, _Failure):
        return str(error)
    if isinstance(error, SystemExit):
        return f"The task called sys.exit({error.code!r}) instead of returning.\n{_traceback(error)}"
    return _traceback(error)


def _traceback(error: BaseException) -> str:
    """Without the frame that caught it, which is ours."""
    frames = error.__traceback__ and error.__traceback__.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()
