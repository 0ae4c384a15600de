import pytest

from runs.worker.slots import Slots


def test_what_finished_during_a_slow_poll_counts_once_towards_claiming_ahead():
    slots = Slots(None)
    slots.capacity(now=10)
    for _ in range(50):
        slots.note_finished("python", began=10, ended=10.01)
    assert slots.capacity(now=11)["python"].ahead == 50
    assert slots.capacity(now=11.01)["python"].ahead == 0


@pytest.mark.parametrize(("cores", "tasks"), [(None, 4), (2, 4), (8, 8), (64, 16)])
def test_the_number_of_task_processes_follows_the_cores_up_to_a_limit(monkeypatch, cores, tasks):
    monkeypatch.setattr("os.cpu_count", lambda: cores)
    assert Slots(None).by_kind["python"] == tasks
    assert Slots(50).by_kind["python"] == 50


@pytest.fixture
def memory(monkeypatch, tmp_path):
    """Sets the free share of the machine's memory, and the limit of a container that uses 800 bytes."""
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    monkeypatch.setattr("runs.worker.slots._MACHINE", tmp_path / "meminfo")
    monkeypatch.setattr("runs.worker.slots._CONTAINER", tmp_path)
    (tmp_path / "memory.stat").write_text("anon 700\nfile 5000\nshmem 100\n")

    def set_memory(free_percent, limit):
        (tmp_path / "meminfo").write_text(f"MemTotal:    100 kB\nMemAvailable:    {free_percent} kB\n")
        (tmp_path / "memory.max").write_text(f"{limit}\n")

    return set_memory


@pytest.mark.parametrize(
    ("concurrency", "long_commands", "free_percent", "limit", "slots"),
    [
        (None, 16, 50, "max", 32),
        (None, 250, 50, 2000, 256),
        (None, 16, 20, "max", 16),
        (None, 16, 50, 1000, 16),
        (5, 5, 50, "max", 5),
    ],
)
def test_long_commands_make_room_while_memory_allows(
    memory, concurrency, long_commands, free_percent, limit, slots
):
    memory(free_percent, limit)
    given = Slots(concurrency)
    given.add_command_slots(long_commands)
    assert given.capacity(now=0)["command"].free == slots
    given.add_command_slots(0)
    assert given.by_kind["command"] == (concurrency or 16)
