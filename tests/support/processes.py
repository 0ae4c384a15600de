"""Read the process table, to show that nothing is left behind."""

import subprocess


def _parents():
    """Return each living process's parent. A zombie is dead, whether or not anyone has collected it."""
    table = subprocess.run(["ps", "-A", "-o", "pid=,ppid=,stat="], capture_output=True, text=True, check=True)
    rows = map(str.split, table.stdout.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def descendants(pid):
    parents = _parents()
    found, generation = set(), {pid}
    while generation := {child for child, parent in parents.items() if parent in generation}:
        found |= generation
    return found


def living(pids):
    return set(pids) & _parents().keys()
