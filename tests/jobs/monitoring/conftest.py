import pytest


@pytest.fixture
def world(world, monkeypatch):
    """Make the views, which read the database's clock, see the world's time."""
    monkeypatch.setattr("runs.db.clock.now", lambda: world.now)
    return world
