from runs.worker.slots import Slots


def test_what_finished_during_a_slow_exchange_counts_once_towards_claiming_ahead():
    slots = Slots(None)
    slots.wants(now=10)
    for _ in range(50):
        slots.finished("python", began=10, ended=10.01)
    assert slots.wants(now=11)["python"].ahead == 50
    assert slots.wants(now=11.01)["python"].ahead == 0
