"""The fields of a Python target. `task_catalog` checks that its task exists and is allowed."""

from operator import itemgetter
from typing import Any

from runs.targets.base import TargetField, TargetKind, require

MAX_TASK_PATH = 500


def _clean_task(value: Any) -> Any:
    parts = value.split(".") if isinstance(value, str) and len(value) <= MAX_TASK_PATH else []
    is_dotted_path = len(parts) > 1 and all(map(str.isidentifier, parts))
    require(is_dotted_path, "Give a path such as shop.tasks.send_report.")
    return value


def _clean_args(value: Any) -> Any:
    require(isinstance(value, list), "Give a list.")
    return list(value)


def _clean_kwargs(value: Any) -> Any:
    require(isinstance(value, dict), "Give an object.")
    return dict(value)


# It has no secret fields, because the arguments are an application's data and may be its users' text.
KIND = TargetKind(
    fields={
        "task": TargetField(_clean_task),
        "args": TargetField(_clean_args, []),
        "kwargs": TargetField(_clean_kwargs, {}),
    },
    summarize=itemgetter("task"),
)
