"""Decides when things run. An application's own code uses `schedule`, `move` and `cancel`."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Refused", "Scheduled", "cancel", "move", "schedule"]

if TYPE_CHECKING:
    from jobs.operations.python_api import Scheduled, cancel, move, schedule
    from runs.errors import Refused
else:
    # Django imports this package before any model can be.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'jobs' has no attribute {name!r}")
        return getattr(
            import_module("runs.errors" if name == "Refused" else "jobs.operations.python_api"), name
        )
