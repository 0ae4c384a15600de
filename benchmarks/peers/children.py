"""Forked processes that are waited for only so long, and never outlive this one."""

import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess

PATIENCE = 600
STOP_SECONDS = 60


@contextmanager
def forked(work: Callable[[], object], count: int = 1) -> Iterator[list[BaseProcess]]:
    children: list[BaseProcess] = []
    try:
        for _ in range(count):
            child = multiprocessing.get_context("fork").Process(target=_as_child, args=(work,))
            child.start()
            children.append(child)
        yield children
    finally:
        for child in children:
            child.kill()
            child.join()


def run(work: Callable[[], object]) -> None:
    """Run `work` in a child process, so that later children inherit none of its connections or threads."""
    with forked(work) as children:
        _join(children, PATIENCE)


def wait_until(done: Callable[[], bool], children: list[BaseProcess]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not done():
        if not all(child.is_alive() for child in children):
            raise SystemExit("A process of the peer ended early.")
        if time.monotonic() > deadline:
            raise SystemExit(f"The peer was not done after {PATIENCE} s.")
        time.sleep(0.05)


def stop(children: list[BaseProcess]) -> None:
    """Stop the children gracefully, so that they record the jobs that they have started."""
    for child in children:
        child.terminate()
    _join(children, STOP_SECONDS)


def _join(children: list[BaseProcess], seconds: float) -> None:
    for child in children:
        child.join(seconds)
        if child.exitcode is None:
            raise SystemExit(f"A process of the peer had not ended after {seconds} s.")
        if child.exitcode:
            raise SystemExit(f"A process of the peer ended with status {child.exitcode}.")


def _as_child(work: Callable[[], object]) -> None:
    # Standard output is kept for the result.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    work()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
