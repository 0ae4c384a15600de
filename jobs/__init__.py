"""Decides when jobs run. An application's own code uses `schedule`, `move` and `cancel`."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Refused", "Scheduled", "cancel", "move", "schedule"]

if TYPE_CHECKING:
    from jobs.operations.python_api import Scheduled, cancel, move, schedule
    from runs.errors import Refused
else:
    # Django imports this package before models can be imported, so these names load on first use.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'jobs' has no attribute {name!r}")
        module = "runs.errors" if name == "Refused" else "jobs.operations.python_api"
        return getattr(import_module(module), name)
