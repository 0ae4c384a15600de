import pytest

from tests.support.receiver import Receiver


@pytest.fixture
def world(world, monkeypatch):
    """Make the API and the sender read the time that the test sets."""
    monkeypatch.setattr("runs.db.clock.now", lambda: world.now)
    return world


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver
