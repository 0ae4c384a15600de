"""A worker with --once works through the runs that a limit key holds, with no scheduler to help."""

import pytest

from runs.models import Run
from tests.support.fleet import create, run_now


@pytest.mark.both_databases
@pytest.mark.parametrize("numbers", [{"max_running": 1}, {"max_per_second": 1}])
def test_it_exits_only_when_the_keys_runs_are_done(fleet, numbers):
    job = create(fleet.http().open().target, limit={"key": "k", **numbers})
    for _ in range(3):
        run_now(job)

    assert fleet.deployment.run("run_worker", "--once").returncode == 0

    assert list(Run.objects.values_list("status", flat=True)) == ["succeeded"] * 3
