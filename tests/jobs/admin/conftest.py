import pytest
from django.contrib.auth.models import Group, Permission
from django.test import Client

from jobs.monitoring import forecast
from jobs.people.roles import permissions_of
from runs.db import clock
from tests.support.browser import Browser


@pytest.fixture(autouse=True)
def _console_lives_in_the_world(world, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: world.now)


@pytest.fixture(autouse=True)
def _no_forecast_is_remembered(monkeypatch):
    """One that took long is kept for its minute, and every test begins in the same minute."""
    monkeypatch.setattr(forecast, "_recent", {})
    monkeypatch.setattr(forecast, "_FRESH_SECONDS", 0)


@pytest.fixture
def console(admin_client):
    return Browser(admin_client)


@pytest.fixture
def member(django_user_model):
    """`member(role, team, *more permissions)` is a browser in which such a person is logged in."""

    def log_in(role, team="default", *codenames):
        user = django_user_model.objects.create_user(f"{role}-{team}-{len(codenames)}", is_staff=True)
        user.groups.add(Group.objects.get_or_create(name=team)[0])
        user.user_permissions.add(*Permission.objects.filter(codename__in=codenames))
        user.user_permissions.add(*(permissions_of(role) if role else ()))
        client = Client()
        client.force_login(user)
        return Browser(client)

    return log_in
