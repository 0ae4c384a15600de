"""From a task object and Python values to a target that workers will accept, and the terms to run it on."""

import json
from functools import lru_cache
from typing import Any

from runs import targets
from runs.backend import TickbookBackend
from runs.conf import conf
from runs.errors import Invalid
from runs.formats.storable import compact_json, json_problem
from runs.targets import task_catalog, task_frameworks

_REMEDY = "Pass strings, numbers, lists and dicts: an object's id, say, and not the object."


def target_for_task(task: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """Raises catalog.NotATask, or Invalid for `args` or `kwargs`."""
    framework = task_frameworks.for_task(task)
    if framework is None:
        raise task_catalog.NotATask(f"{task!r} is not a task. Declare it with the Tasks framework's @task.")
    target = {
        "type": "python",
        "task": task_catalog.import_path(task),
        "args": _storable(framework, "args", args, list),
        "kwargs": _storable(framework, "kwargs", kwargs, dict),
    }
    if (size := len(compact_json(target).encode())) > targets.MAX_BYTES:
        why = (
            f"They take {size:,} bytes as JSON, and the limit is {targets.MAX_BYTES:,}. Pass an id or a path."
        )
        raise Invalid({"args": why})
    return target


def task_defaults(task: Any) -> dict[str, Any]:
    """Return the job fields that a task brings: its queue, its priority and its backend's options."""
    terms = {"queue": task.queue_name, "priority": int(task.priority)}
    if isinstance(backend := task.get_backend(), TickbookBackend):
        terms |= backend.chosen._asdict()
        del terms["team"]  # a job's team is part of its address, so its caller names that
    return terms


def target_defaults(target: dict[str, Any]) -> dict[str, Any]:
    """Return the terms that a Python target's task was declared with, if this process can import it."""
    task = _declared(target["task"], tuple(conf.task_modules)) if target["type"] == "python" else None
    return task_defaults(task) if task else {}


@lru_cache(maxsize=4096)
def _declared(path: str, listed: tuple[str, ...]) -> Any:
    try:
        return task_catalog.load_task(path, listed)
    except (Exception, SystemExit):
        return None  # `task_catalog.problem` refuses the job, or logs why the task goes unchecked


def _storable(framework: task_frameworks.Framework, name: str, value: Any, kind: type) -> Any:
    """As the task will get it: tuples become lists, and keys strings."""
    try:
        value = json.loads(json.dumps(framework.normalize_json(value)))
    except (TypeError, ValueError) as error:
        raise Invalid({name: f"{str(error).rstrip('.')}. {_REMEDY}"}) from error
    except RecursionError:
        raise Invalid({name: "It contains itself, or is nested too deeply."}) from None
    if problem := json_problem(value) if isinstance(value, kind) else f"Give a {kind.__name__}.":
        raise Invalid({name: problem})
    return value
