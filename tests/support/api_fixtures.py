"""Fixtures for tests of the REST API. A folder's conftest.py imports them."""

from contextlib import contextmanager

import pytest

from jobs.models import AuditEvent, Dependency, Job
from runs.api.rate_limit import RateLimitThrottle, RequestCounter
from runs.models import Queue, Run
from tests.support.api_client import Api, create_token


@pytest.fixture(autouse=True)
def fresh_rate_limit(monkeypatch):
    """Reset the counter. Token ids recur, so earlier tests would decide which request here writes a count."""
    monkeypatch.setattr(RateLimitThrottle, "counter", RequestCounter())


@pytest.fixture
def world(world, monkeypatch):
    """Make the API read the time that the test sets on `world`."""
    monkeypatch.setattr("runs.db.clock.now", lambda: world.now)
    return world


@pytest.fixture
def member(world):
    """Return `member(name, team, role)`, which gives a client with a token for such an account."""
    return lambda name, team, role: Api(create_token(name, "--team", team, "--role", role))


@pytest.fixture
def api(member):
    return member("ada", "sales", "operator")


@pytest.fixture
def root(world):
    return Api(create_token("root", "--superuser"))


@pytest.fixture
def stores_nothing(db):
    """Return a context manager that fails if its block changes a job, a run or a queue."""

    def stored():
        return [
            list(model.objects.order_by("pk").values()) for model in (Job, Dependency, AuditEvent, Run, Queue)
        ]

    @contextmanager
    def check():
        before = stored()
        yield
        assert stored() == before

    return check
