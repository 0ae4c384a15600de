"""The executor of Python targets. `task_process` runs in child processes; `executor` in the worker."""
