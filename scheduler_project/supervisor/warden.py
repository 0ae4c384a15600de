"""Ends the supervisor's children if the supervisor is killed. Run as a script; imports nothing of ours.

Standard input brings a line with a process id for each child that starts, and its negative when it ends.
"""

import os
import signal
import sys
import time
from contextlib import suppress

# The second SIGTERM makes a worker interrupt its runs. Their default grace is 10 seconds.
_STEPS = ((signal.SIGTERM, 1.0), (signal.SIGTERM, 15.0))


def main() -> None:
    children: set[int] = set()
    for line in sys.stdin:
        if (pid := int(line)) > 0:
            children.add(pid)
        else:
            children.discard(-pid)
    for number, seconds in _STEPS:
        for pid in children:
            with suppress(OSError):
                os.kill(pid, number)
        deadline = time.monotonic() + seconds
        while (children := set(filter(_group_lives, children))) and time.monotonic() < deadline:
            time.sleep(0.05)
    for pid in children:
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def _group_lives(pid: int) -> bool:
    try:
        os.killpg(pid, 0)
    except OSError:
        return False
    return True


if __name__ == "__main__":
    main()
