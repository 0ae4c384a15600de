import pytest

from runs.worker.slots import Slots


def test_what_finished_during_a_slow_exchange_counts_once_towards_claiming_ahead():
    slots = Slots(None)
    slots.wants(now=10)
    for _ in range(50):
        slots.finished("python", began=10, ended=10.01)
    assert slots.wants(now=11)["python"].ahead == 50
    assert slots.wants(now=11.01)["python"].ahead == 0


@pytest.mark.parametrize(("cores", "tasks"), [(None, 4), (2, 4), (8, 8), (64, 16)])
def test_the_number_of_task_processes_follows_the_cores_up_to_a_limit(monkeypatch, cores, tasks):
    monkeypatch.setattr("os.cpu_count", lambda: cores)
    assert Slots(None).by_kind["python"] == tasks
    assert Slots(50).by_kind["python"] == 50
