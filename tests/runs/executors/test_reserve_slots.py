"""Every executor starts a run that has a reserve slot at once, and keeps other runs out of those slots."""

import socket

import pytest

from tests.support.executor_driver import Driver, command, http, python


@pytest.fixture(params=["http", "command", pytest.param("python", marks=pytest.mark.slow)])
def endless(request, settings):
    """A target that does not end by itself."""
    settings.TICKBOOK_HTTP_ALLOW = ["127.0.0.0/8"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/"
        yield {"http": http(url), "command": command("sleep 600"), "python": python("sleep", 600)}[
            request.param
        ]


def test_a_reserve_run_passes_the_waiting_runs_and_its_slot_is_not_theirs(endless):
    with Driver(slots=1, reserve=2) as driver:
        regular, waiting = driver.submit_all(endless, endless)
        first = driver.submit(endless, reserve=True)
        driver.until(lambda: driver.begun.keys() == {regular, first})

        driver.stop(first, grace=0)
        driver.wait_for_result(first)
        second = driver.submit(endless, reserve=True)
        driver.until(lambda: second in driver.begun)
        assert waiting not in driver.begun

        driver.stop(regular, grace=0)
        driver.until(lambda: waiting in driver.begun)


def test_a_run_that_has_left_the_reserve_fills_a_regular_slot(endless):
    with Driver(slots=1, reserve=2) as driver:
        executor = driver.executors[endless["type"]]
        moved = driver.submit(endless, reserve=True)
        driver.call(executor.move_to_regular_slot, moved)
        waiting, later = driver.submit(endless), driver.submit(endless, reserve=True)
        driver.until(lambda: {moved, later} <= driver.begun.keys())
        assert waiting not in driver.begun

        driver.call(executor.resize, 2, 2)
        driver.until(lambda: waiting in driver.begun)
