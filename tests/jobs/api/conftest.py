from contextlib import contextmanager

import pytest

from jobs.models import AuditEvent, Dependency, Job
from runs.api.rate_limit import RateLimitThrottle, RequestCounter
from runs.models import Queue, Run
from tests.support.api_client import Api, create_token


@pytest.fixture(autouse=True)
def _own_meter(monkeypatch):
    """Token ids recur, so the requests of earlier tests would decide which one here writes the count."""
    monkeypatch.setattr(RateLimitThrottle, "counter", RequestCounter())


@pytest.fixture
def world(world, monkeypatch):
    """The API reads the same clock as the scheduler and the worker that the test steps."""
    monkeypatch.setattr("runs.db.clock.now", lambda: world.now)
    return world


@pytest.fixture
def member(world):
    return lambda name, team, role: Api(create_token(name, "--team", team, "--role", role))


@pytest.fixture
def api(member):
    return member("ada", "sales", "operator")


@pytest.fixture
def root(world):
    return Api(create_token("root", "--superuser"))


@pytest.fixture
def stores_nothing(db):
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
