"""Fixtures for tests of the console's pages. A folder's conftest.py imports them."""

import pytest
from django.contrib.auth.models import Group, Permission
from django.test import Client

from jobs.monitoring import forecast
from jobs.people.roles import ROLES, permissions_named
from runs.db import clock
from tests.support.browser import Browser


@pytest.fixture(autouse=True)
def console_clock(world, monkeypatch):
    """Make the pages read the time that the test sets on `world`."""
    monkeypatch.setattr(clock, "now", lambda: world.now)
    # A slow forecast is cached for its minute, and every test begins in the same minute.
    monkeypatch.setattr(forecast, "_cache", {})
    monkeypatch.setattr(forecast, "_CACHE_SECONDS", 0)


@pytest.fixture
def console(admin_client):
    """Return a browser in which a superuser is logged in."""
    return Browser(admin_client)


@pytest.fixture
def member(django_user_model):
    """Return `member(role, team, *extra_permissions)`, which logs such a user in to a new browser."""

    def log_in(role, team="default", *codenames):
        user = django_user_model.objects.create_user(f"{role}-{team}-{len(codenames)}", is_staff=True)
        user.groups.add(Group.objects.get_or_create(name=team)[0])
        user.user_permissions.add(*Permission.objects.filter(codename__in=codenames))
        user.user_permissions.add(*permissions_named(ROLES[role] if role else ()))
        client = Client()
        client.force_login(user)
        return Browser(client)

    return log_in
