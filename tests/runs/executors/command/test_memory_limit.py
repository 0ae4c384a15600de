import sys

import pytest

from tests.support.executor_driver import Driver, alive, command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")

HOLD = "import os, time; held = b'x' * ({} << 20); print(os.getpid(), flush=True); time.sleep(30)"


@pytest.fixture
def limited(settings):
    settings.TICKBOOK_COMMAND_MAX_MEMORY_MB = 64
    with Driver() as driver:
        yield driver


def script(code):
    return command([sys.executable, "-IS", "-c", code])


def test_a_command_over_the_limit_is_killed_and_its_neighbour_is_not(limited):
    hungry, modest = limited.run_all(script(HOLD.format(100)), command("sleep 0.3"))
    assert (hungry.outcome, modest.outcome) == ("failed", "succeeded")
    assert hungry.error == (
        "The command was killed for using more than 64 MB of memory (TICKBOOK_COMMAND_MAX_MEMORY_MB)."
    )


def test_the_limit_is_for_the_whole_process_tree(limited):
    env = {"PYTHON": sys.executable, "CODE": HOLD.format(30)}
    result = limited.run(command('for n in 1 2 3; do "$PYTHON" -IS -c "$CODE" & done; wait', env=env))
    assert "64 MB of memory" in result.error
    assert not any(map(alive, result.output.split()))


def test_address_space_that_is_only_reserved_does_not_count(limited):
    code = "import mmap, time; held = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE); time.sleep(0.3)"
    assert limited.run(script(code)).outcome == "succeeded"


def test_a_mapped_file_does_not_count(limited, tmp_path):
    code = (
        "import mmap, sys, time; file = open(sys.argv[1], 'wb+'); file.truncate(100 << 20); "
        "held = mmap.mmap(file.fileno(), 0); held.find(b'x'); time.sleep(0.3)"
    )
    result = limited.run(command([sys.executable, "-IS", "-c", code, str(tmp_path / "file")]))
    assert result.outcome == "succeeded"


def test_memory_that_forked_processes_share_counts_once(limited):
    code = "import os, time; held = b'x' * (25 << 20); os.fork(); os.fork(); time.sleep(0.5)"
    assert limited.run(script(code)).outcome == "succeeded"
