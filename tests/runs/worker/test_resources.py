import pytest

from runs.worker import resources
from runs.worker.resources import Supply


@pytest.fixture
def write(monkeypatch, tmp_path):
    monkeypatch.setattr(resources, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path / "cgroup")

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    resources._cgroup_files.cache_clear()
    yield write
    resources._cgroup_files.cache_clear()


def test_nothing_is_known_without_proc(write):
    assert resources.memory() == resources.processes() == []


def test_the_limits_of_the_machine_and_of_every_cgroup_above_the_worker_count(write):
    write(
        {
            "proc/meminfo": "MemTotal:    100 kB\nMemAvailable:    50 kB",
            "proc/self/cgroup": "0::/system.slice/worker.service",
            "cgroup/system.slice/memory.max": 2000,
            "cgroup/system.slice/memory.stat": "anon 700\nfile 5000\nshmem 100",
            "cgroup/system.slice/pids.max": "max",
            "cgroup/system.slice/worker.service/memory.max": "max",
            "cgroup/system.slice/worker.service/pids.max": 4915,
            "cgroup/system.slice/worker.service/pids.current": 15,
        }
    )
    assert resources.memory() == [Supply(102_400, 51_200), Supply(2000, 1200)]
    assert resources.processes() == [Supply(4915, 4900)]


def test_a_container_of_version_1_has_its_own_cgroup_at_the_root(write):
    write(
        {
            "proc/self/cgroup": "8:pids:/docker/ab\n4:memory:/docker/ab\n0::/",
            "cgroup/memory/memory.limit_in_bytes": 2000,
            "cgroup/memory/memory.stat": "rss 1\ntotal_cache 900\ntotal_rss 700\ntotal_shmem 100",
            "cgroup/pids/pids.max": 100,
            "cgroup/pids/pids.current": 30,
        }
    )
    assert (resources.memory(), resources.processes()) == ([Supply(2000, 1200)], [Supply(100, 70)])


def test_a_kernel_that_does_not_give_the_available_memory_sets_no_limit(write):
    write({"proc/meminfo": "MemTotal:    100 kB\nMemFree:    50 kB"})
    assert resources.memory() == []
