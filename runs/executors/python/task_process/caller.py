"""Calls one task, inside the task process, and turns whatever happens into a result or an error."""

import asyncio
import contextvars
import inspect
import json
import os
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from runs import context
from runs.executors import sentry
from runs.executors.python import wire
from runs.executors.python.error_text import (
    Failure,
    MissingTask,
    UnstorableResult,
    format_error,
    format_traceback,
    frames_of,
)
from runs.executors.python.task_process.db_connections import ConnectionCleaner
from runs.executors.python.task_process.signal_handlers import Stopper
from runs.formats.storable import json_problem
from runs.targets import task_catalog, task_frameworks

if TYPE_CHECKING:
    from runs.backend.running_task import RunningTask

MAX_RESULT_BYTES = 1024 * 1024
_NO_SCOPE = nullcontext()

Report = tuple[int, bytes]  # its kind, and the result as JSON (nothing for None) or else the error


class _Loaded(NamedTuple):
    task: Any
    function: Callable[..., object]
    framework: task_frameworks.Framework


class TaskCaller:
    def __init__(
        self,
        task_modules: list[str],
        stopper: Stopper,
        connections: ConnectionCleaner,
        importing: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self._task_modules = task_modules
        self._stopper = stopper
        self._connections = connections
        self._importing = importing
        self._loaded: dict[str, _Loaded] = {}

    def call(self, path: str, args: list[Any], kwargs: dict[str, Any], facts: context.Facts) -> Report:
        context.set_current(facts)
        enqueued = facts[2] is None  # It has no job. Only such a run has signals.
        began = time.monotonic()
        self._connections.tidy()  # Before as well as after, like a request: they may have lain idle.
        try:
            loaded = self._loaded.get(path) or self._load(path)
            with sentry.task_scope(path, facts[1]) if sentry.sdk() else _NO_SCOPE:
                # Context variables hold the active time zone and language. The copy keeps them to this task.
                return contextvars.copy_context().run(self._attempt, loaded, args, kwargs, enqueued, began)
        except BaseException as error:
            if self._stopper.reason:
                return _stopped(error)
            kind = wire.MISSING if isinstance(error, MissingTask) else wire.FAILED
            return kind, format_error(error, with_class=enqueued).encode()
        finally:
            context.set_current(None)
            self._connections.tidy()

    def _attempt(
        self, loaded: _Loaded, args: list[Any], kwargs: dict[str, Any], enqueued: bool, began: float
    ) -> Report:
        task, function, framework = loaded
        stopper, telling = self._stopper, None
        try:
            try:
                stopper.armed = True
                if task.takes_context or (enqueued and framework.has_listeners()):
                    telling = _telling(loaded, args, kwargs, began)
                    if enqueued:
                        telling.announce()
                    if task.takes_context:
                        args = [telling.context(), *args]
                result = function(*args, **kwargs)
            finally:
                stopper.armed = False
            if stopper.reason:  # The task caught the exception and returned.
                return wire.STOPPED, b""
            encoded = b"" if result is None else _encode(result, framework)
            if telling and enqueued:
                telling.succeeded(encoded)
            return wire.SUCCEEDED, encoded
        except BaseException as error:
            if stopper.reason:
                return _stopped(error)
            text = format_error(error, with_class=enqueued)
            for_good = isinstance(error, UnstorableResult)
            if enqueued:  # Listeners or not, for the framework's log.
                self._connections.tidy()
                with suppress(Exception):  # The task's own error is the one to keep.
                    (telling or _telling(loaded, args, kwargs, began)).failed(text, for_good=for_good)
            return wire.FAILED_FOR_GOOD if for_good else wire.FAILED, text.encode()

    def _load(self, path: str) -> _Loaded:
        with self._importing():
            task = self._import(path)
            framework = task_frameworks.for_task(task)
            assert framework is not None
            with suppress(Exception):
                framework.backends.all()  # Here, outside any task's context variables, they are made once.
        is_async = inspect.iscoroutinefunction(task.func)
        function = partial(self._stopper.call_async, task.func) if is_async else task.func
        self._loaded[path] = _Loaded(task, function, framework)
        return self._loaded[path]

    def _import(self, path: str) -> Any:
        try:
            self._stopper.armed = True
            task = task_catalog.load_task(path, self._task_modules)
        except (Exception, SystemExit) as error:
            if task_catalog.is_missing(path, error):
                raise MissingTask(str(error)) from None
            if isinstance(error, task_catalog.NotATask):
                raise Failure(str(error)) from None
            raise Failure(f"The task {path} could not be imported.\n{format_traceback(error)}") from None
        finally:
            self._stopper.armed = False
        if self._stopper.reason:  # The module caught the exception.
            raise context.Stopped(self._stopper.reason)
        return task


def _stopped(error: BaseException) -> Report:
    if isinstance(error, context.Stopped | asyncio.CancelledError):
        return wire.STOPPED, frames_of(error).encode(errors="replace")
    # The task's clean-up has failed. The outcome stays the stop's, so this goes into the output.
    with suppress(OSError):
        os.write(2, f"{format_error(error, with_class=False)}\n".encode())
    return wire.STOPPED, b""


def _telling(loaded: _Loaded, args: list[Any], kwargs: dict[str, Any], began: float) -> "RunningTask":
    from runs.backend.running_task import RunningTask  # This module is imported before Django is set up.

    return RunningTask(loaded.framework, loaded.task, args, kwargs, time.monotonic() - began)


def _encode(result: object, framework: task_frameworks.Framework) -> bytes:
    problem: str | None
    try:
        text = json.dumps(result, ensure_ascii=False, allow_nan=False, default=framework.normalize_json)
    except (TypeError, ValueError, RecursionError) as error:
        problem = f"{error}."
    else:
        data = text.encode(errors="replace")
        if len(data) > MAX_RESULT_BYTES:
            problem = f"It takes {len(data):,} bytes, and the limit is {MAX_RESULT_BYTES:,}."
        # Judged as it will be read back, so that tuples and integer keys pass.
        elif not (problem := json_problem(json.loads(text))):
            return data
    raise UnstorableResult(f"The task ran, but its result cannot be stored as JSON. {problem}")
