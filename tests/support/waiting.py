import time


def wait_for(condition, timeout=30, message=None):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (result := condition()):
        if time.monotonic() > deadline:
            what = message or getattr(condition, "__qualname__", repr(condition))
            raise AssertionError(f"Waited {timeout} s for {what}; it last gave {result!r}.")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return result
