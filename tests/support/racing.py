"""Races on PostgreSQL whose order the test chooses: threads, each with a connection and real locks."""

import threading
from concurrent.futures import Future
from contextlib import contextmanager

from django.db import connection, transaction

from tests.support.waiting import wait_for

PATIENCE = 30


def in_thread(function, *args):
    future = Future()

    def run():
        try:
            try:
                result = function(*args)
            finally:
                connection.close()
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    threading.Thread(target=run, daemon=True).start()
    return future


@contextmanager
def uncommitted(function):
    """Call the function in another connection's transaction, which commits only after the block."""
    done, leave = Future(), threading.Event()

    def hold():
        with transaction.atomic():
            done.set_result(function())
            leave.wait()

    holder = in_thread(hold)
    try:
        wait_for(lambda: done.done() or holder.done(), PATIENCE, "the first of the race")
        yield done.result() if done.done() else holder.result()
    finally:
        leave.set()
        holder.result(PATIENCE)


def blocked(function):
    """Start the function in a thread, and return its future once it is waiting for a lock."""
    before = waiting_for_locks()
    future = in_thread(function)
    wait_for(lambda: future.done() or waiting_for_locks() > before, PATIENCE, "it to wait for a lock")
    assert not future.done(), f"It did not wait, and gave {future.result()!r}."
    return future


def unblocked(function):
    """Return the function's result, which it must give without waiting for a lock."""
    before = waiting_for_locks()
    future = in_thread(function)
    wait_for(lambda: future.done() or waiting_for_locks() > before, PATIENCE, "it to return")
    assert future.done(), "It waited for a lock."
    return future.result()


def together(*functions):
    """Return the functions' results, from threads that all start at once."""
    barrier = threading.Barrier(len(functions))

    def run(function):
        connection.ensure_connection()
        barrier.wait(PATIENCE)
        return function()

    return [future.result(2 * PATIENCE) for future in [in_thread(run, function) for function in functions]]


def waiting_for_locks():
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT count(*) FROM pg_stat_activity"
            " WHERE datname = current_database() AND cardinality(pg_blocking_pids(pid)) > 0"
        )
        return cursor.fetchone()[0]
