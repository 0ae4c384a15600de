"""From a task object and Python values to a target that workers will accept."""

import json
from typing import Any

from runs import catalog, frameworks, targets
from runs.errors import Invalid
from runs.text import compact_json, json_problem

_REMEDY = "Pass strings, numbers, lists and dicts: an object's id, say, and not the object."


def target_for(task: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """Raises catalog.NotATask, or Invalid for `args` or `kwargs`."""
    framework = frameworks.of(task)
    if framework is None:
        raise catalog.NotATask(f"{task!r} is not a task. Declare it with the Tasks framework's @task.")
    target = {
        "type": "python",
        "task": catalog.path_of(task),
        "args": _storable(framework, "args", args, list),
        "kwargs": _storable(framework, "kwargs", kwargs, dict),
    }
    if (size := len(compact_json(target).encode())) > targets.MAX_BYTES:
        why = (
            f"They take {size:,} bytes as JSON, and the limit is {targets.MAX_BYTES:,}. Pass an id or a path."
        )
        raise Invalid({"args": why})
    return target


def _storable(framework: frameworks.Framework, name: str, value: Any, kind: type) -> Any:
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
