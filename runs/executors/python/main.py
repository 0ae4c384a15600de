"""The task process: sets Django up once, then runs what the worker orders, one task at a time."""

import marshal
import os
import sys
import time
import traceback
from contextlib import suppress

import django
from django.conf import settings

from runs.executors.python import wire
from runs.executors.python.calls import TaskCaller


class Reporter:
    def __init__(self, mark: bytes) -> None:
        self._mark = mark
        self._fd = os.dup(1)  # A task may close or redirect its standard output.

    def report(self, kind: int, text: bytes = b"") -> None:
        for frame in wire.pack_report(self._mark, kind, time.monotonic(), text):
            try:
                os.write(self._fd, frame)
            except BlockingIOError:  # A subprocess changed the mode, which all holders of the pipe share.
                os.set_blocking(self._fd, True)
                os.write(self._fd, frame)


def main() -> None:
    # Never an ordinary exit, which would wait for any thread that a task or an app left running.
    try:
        _serve()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _serve() -> None:
    with open(os.dup(0), "rb") as orders, suppress(EOFError):
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        mark, tickets, task_modules, databases = wire.read_message(orders)
        os.set_inheritable(tickets, False)
        reporter = Reporter(mark)
        caller = TaskCaller(task_modules)
        for alias in databases.keys() & settings.DATABASES.keys():
            settings.DATABASES[alias]["NAME"] = databases[alias]
        django.setup()
        while True:
            reporter.report(wire.READY)
            _run_batch(wire.read_message(orders), tickets, caller, reporter)


def _run_batch(batch: list[bytes], tickets: int, caller: TaskCaller, reporter: Reporter) -> None:
    pid, stdout, stderr = os.getpid(), sys.stdout, sys.stderr
    for order in batch:
        try:
            if not os.read(tickets, 1):
                return
        except BlockingIOError:  # The worker took the rest back.
            return
        reporter.report(wire.BEGAN)
        kind, text = caller.call(*marshal.loads(order))
        if os.getpid() != pid:  # The task forked, and its copy came back here.
            os._exit(0)
        reporter.report(kind, text)
        sys.stdout, sys.stderr = stdout, stderr
        if stdout.closed or stderr.closed:  # No later task could print. The worker starts another process.
            os._exit(0)
