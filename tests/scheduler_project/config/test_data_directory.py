import threading
from concurrent.futures import ThreadPoolExecutor

from scheduler_project.config import data_directory


def test_processes_that_start_together_agree_on_one_private_key(tmp_path):
    file = tmp_path / "data" / "secret_key"
    barrier = threading.Barrier(8)

    def start(_):
        barrier.wait()
        return data_directory.create_key(file)

    with ThreadPoolExecutor(8) as pool:
        (key,) = set(pool.map(start, range(8)))
    assert len(key) >= 50
    assert data_directory.stored_key(file) == key
    assert list(file.parent.iterdir()) == [file]
    assert (file.parent.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
