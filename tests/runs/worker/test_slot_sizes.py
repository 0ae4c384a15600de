import resource
from unittest.mock import Mock

import pytest

from runs.worker import resources
from runs.worker.resources import Supply
from runs.worker.slots import Slots
from tests.runs.worker.test_slots import claimed, fill

MB, GB = 2**20, 2**30


@pytest.fixture(autouse=True)
def limits(monkeypatch):
    """Stands in for the process's rlimits, on a machine with two cores and no cgroup."""
    limits = {resource.RLIMIT_NOFILE: (1024, 500_000), resource.RLIMIT_NPROC: (resource.RLIM_INFINITY,) * 2}
    monkeypatch.setattr(resource, "getrlimit", limits.get)
    monkeypatch.setattr(resource, "setrlimit", limits.__setitem__)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr(resources, "processes", list)
    return limits


@pytest.fixture
def fit(monkeypatch):
    def fit(slots, total, free, settled=0):
        monkeypatch.setattr(resources, "memory", lambda: [Supply(512 * GB, 500 * GB), Supply(total, free)])
        slots.fit_to_memory(settled)
        return slots.capacity(now=0)["command"]

    return fit


@pytest.mark.parametrize(("cores", "tasks"), [(None, 4), (2, 4), (8, 8), (64, 16)])
def test_the_number_of_task_processes_follows_the_cores_up_to_a_limit(monkeypatch, cores, tasks):
    monkeypatch.setattr("os.cpu_count", lambda: cores)
    assert Slots(None).size("python") == (tasks, 12)


@pytest.mark.parametrize(("concurrency", "size"), [(1, (1, 0)), (3, (3, 0)), (4, (3, 1)), (50, (44, 6))])
def test_the_reserve_is_part_of_a_given_concurrency(concurrency, size):
    assert Slots(concurrency).size("python") == size


def test_the_limit_on_open_files_is_raised_as_far_as_needed(limits):
    assert Slots(None).size("command") == (1000, 64)
    assert limits[resource.RLIMIT_NOFILE] == (6304, 500_000)


def test_a_low_hard_limit_on_open_files_means_fewer_slots(limits, caplog):
    limits[resource.RLIMIT_NOFILE] = (256, 1024)
    slots = Slots(None)
    assert (slots.size("http"), slots.size("command")) == ((67, 33), (265, 16))
    assert limits[resource.RLIMIT_NOFILE] == (1024, 1024)
    assert "may open only 1024 files" in caplog.text


def test_a_worker_keeps_its_limit_on_open_files_if_the_kernel_refuses_more(monkeypatch, caplog):
    monkeypatch.setattr(resource, "setrlimit", Mock(side_effect=ValueError("not allowed")))
    assert Slots(None).size("command") == (265, 16)
    assert "may open only 1024 files" in caplog.text


def admit_all(slots, fit, total, each, in_use=0):
    """Claim commands that take this much memory until no slot is free. Return how many each step took."""
    steps, left = [], total - in_use
    while free := fit(slots, total, left - sum(steps) * each, settled=sum(steps)).free:
        fill(slots, free, "command")
        assert not fit(slots, total, left - sum(steps) * each, settled=sum(steps)).free
        steps.append(free)
    return steps


def test_small_commands_are_admitted_in_steps_up_to_the_largest_size(fit):
    slots = Slots(None)
    assert admit_all(slots, fit, 32 * GB, 1 * MB) == [64] * 15 + [40]
    assert not slots.report()[1].memory_short


@pytest.mark.parametrize("total", [2 * GB, 8 * GB, 64 * GB])
def test_large_commands_leave_memory_free_and_the_reserve_open(fit, total):
    slots = Slots(None)
    count = sum(admit_all(slots, fit, total, 200 * MB))
    free = total - count * 200 * MB
    assert 0 <= min(total / 4, 4 * GB) - free < 200 * MB
    assert (slots.report()[1].full, slots.report()[1].memory_short) == (True, True)
    assert 2 <= fit(slots, total, free, settled=count).reserve <= free / (200 * MB)


@pytest.mark.parametrize(
    ("total", "in_use", "each"),
    [
        (2 * GB, 200 * MB, 80 * MB),
        (2 * GB, 1400 * MB, 2 * MB),
        (8 * GB, 7 * GB, 10 * MB),
        (64 * GB, 61 * GB, 100 * MB),
    ],
)
def test_sixteen_commands_that_fit_run_in_a_small_container_or_on_a_busy_machine(fit, total, in_use, each):
    assert sum(admit_all(Slots(None), fit, total, each, in_use)) >= 16


def test_with_no_memory_left_a_few_slots_remain(fit):
    slots = Slots(None)
    fit(slots, 8 * GB, 0)
    assert (slots.size("command"), slots.size("python")) == ((4, 2), (4, 1))


def test_quick_commands_are_not_claimed_ahead_into_slots_that_memory_does_not_cover(fit):
    slots = Slots(None)
    fill(slots, fit(slots, 8 * GB, 8 * GB).free, "command")
    slots.note_finished(claimed("command"), began=0, ended=0)
    assert fit(slots, 8 * GB, 8 * GB).ahead == 1
    assert fit(slots, 8 * GB, 1 * GB).ahead == 0


def test_a_lower_memory_limit_for_each_command_makes_the_steps_larger(fit, settings):
    assert fit(Slots(None), 2 * GB, 2 * GB).free == 6
    settings.TICKBOOK_COMMAND_MAX_MEMORY_MB = 64
    assert fit(Slots(None), 2 * GB, 2 * GB).free == 24


def test_limits_on_processes_hold_commands_back(fit, monkeypatch, limits):
    monkeypatch.setattr(resources, "processes", lambda: [Supply(400, 140)])
    assert fit(Slots(None), 32 * GB, 32 * GB).free == 10
    limits[resource.RLIMIT_NPROC] = (1024, 1024)
    assert Slots(None).size("command").regular == 256
