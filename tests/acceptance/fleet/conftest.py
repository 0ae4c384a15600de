import pytest

from tests.support.fleet import Fleet
from tests.support.receiver import Receiver


@pytest.fixture
def fleet(deployment, tmp_path_factory):
    with Receiver() as receiver:
        fleet = Fleet(deployment, receiver, lambda: tmp_path_factory.mktemp("recorder"))
        yield fleet
        logs = "".join(process.log for process in deployment.processes)
    for trouble in fleet.unexpected:
        assert trouble not in logs, logs
