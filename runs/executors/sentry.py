"""Integrates with Sentry if the project has set up its SDK. This module never imports the SDK itself."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def sdk() -> Any:
    """Return the SDK if the project has imported version 2 or later, and else None."""
    module = sys.modules.get("sentry_sdk")
    return module if hasattr(module, "get_global_scope") else None


@contextmanager
def task_scope(path: str, run_id: int) -> Iterator[None]:
    """Tag a task's events, and keep its tags, user and breadcrumbs out of the next task's events."""
    with sdk().isolation_scope() as scope:
        scope.set_tags({"task": path, "run": run_id})
        yield


def keep_secrets_out_of_events() -> None:
    """Filter the events of a process that runs only Tickbook's own code.

    The SDK records the URL of every request and the arguments of every command, and sends the local
    variables of a traceback. In a worker or a scheduler, all three can hold a job's secrets.
    """
    if module := sdk():
        module.get_global_scope().add_event_processor(_without_secrets)


def _without_secrets(event: dict[str, Any], hint: object) -> dict[str, Any]:
    if crumbs := event.get("breadcrumbs"):
        crumbs["values"] = [each for each in crumbs["values"] if each.get("type") == "log"]
    for exception in event.get("exception", {}).get("values", []):
        for frame in exception.get("stacktrace", {}).get("frames", []):
            frame.pop("vars", None)
    return event
