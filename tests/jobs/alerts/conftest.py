import pytest

from tests.support.receiver import Receiver


@pytest.fixture
def world(world, monkeypatch):
    monkeypatch.setattr("runs.db.clock.now", lambda: world.now)
    return world


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
