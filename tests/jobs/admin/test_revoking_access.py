"""Revoking access always works and ends sessions permanently, and one superuser must remain."""

import pytest
from django.contrib.auth.models import Group, User
from django.test import Client

from runs.access.session_revocation import end_revoked_sessions
from tests.jobs.admin.test_people import account_url
from tests.support.api_client import Api, create_token
from tests.support.browser import JOBS

USERS = "/admin/auth/user/"


def logged_in(name):
    client = Client()
    client.force_login(User.objects.get(username=name))
    return client


def statuses(session):
    """Return the statuses of the API and of some pages, each asked with a copy of the session's cookie."""
    found = []
    for url in ("/api/v1/jobs/", JOBS, "/admin/", "/admin/password_change/"):
        client = Client()
        client.cookies.load({name: each.value for name, each in session.cookies.items()})
        found.append(client.get(url).status_code)
    return found


OPEN, ENDED = [200] * 4, [401, 302, 302, 302]


def by_console(console, world, flag, on):
    console.submit(account_url("op"), **{flag: "on" if on else []})


def by_djangos_page(console, world, flag, on):
    console.submit(f"{USERS}{User.objects.get(username='op').pk}/change/", **{flag: "on" if on else []})


def by_save(console, world, flag, on):
    user = User.objects.get(username="op")
    setattr(user, flag, on)
    user.save(update_fields=[flag])


def by_update(console, world, flag, on):
    User.objects.filter(username="op").update(**{flag: on})
    end_revoked_sessions(world.now)


@pytest.fixture
def token():
    return create_token("op", "--team", "sales", "--role", "operator")


@pytest.mark.parametrize("flag", ["is_staff", "is_active"])
@pytest.mark.parametrize("change", [by_console, by_djangos_page, by_save, by_update])
def test_sessions_stay_ended_when_access_comes_back(console, world, token, change, flag):
    old = logged_in("op")
    assert statuses(old) == OPEN
    change(console, world, flag, False)
    change(console, world, flag, True)
    assert statuses(logged_in("op")) == OPEN
    assert statuses(old) == ENDED


@pytest.mark.parametrize("flag", ["is_staff", "is_active"])
def test_one_refused_request_ends_all_sessions_without_a_scheduler(token, flag):
    used, idle = logged_in("op"), logged_in("op")
    User.objects.update(**{flag: False})
    assert used.get("/api/v1/jobs/").status_code == 401
    User.objects.update(**{flag: True})
    assert statuses(idle) == ENDED


@pytest.mark.parametrize("url", [JOBS, "/admin/", "/admin/login/"])
def test_an_ended_session_is_shown_the_login(console, world, token, url):
    old = logged_in("op")
    by_save(console, world, "is_active", False)
    by_save(console, world, "is_active", True)
    assert 'id="login-form"' in old.get(url, follow=True).text


def test_other_changes_end_no_session_and_a_token_needs_no_login(console, world, token):
    client = logged_in("op")
    console.submit(account_url("op"), role="viewer")
    assert (end_revoked_sessions(world.now), statuses(client)) == (0, OPEN)
    by_console(console, world, "is_staff", False)
    Api(token).get("jobs/")


@pytest.mark.parametrize(
    "change", [{"is_active": []}, {"is_staff": []}, {"role": "viewer"}, {"role": "none"}]
)
def test_access_can_be_taken_from_an_account_whose_team_was_deleted(console, token, change):
    Group.objects.all().delete()
    assert "Saved the account op" in console.submit(account_url("op"), **change).text


def test_an_accounts_last_team_can_be_taken_away(console, token):
    console.submit(account_url("op"), teams=[])
    assert not User.objects.get(username="op").groups.exists()


def remove_admin(console, how):
    pk = User.objects.get(username="admin").pk
    if how == "console":
        return console.submit(account_url("admin"), role="viewer")
    if how == "delete":
        return console.post(f"{USERS}{pk}/delete/", post="yes")
    if how == "bulk":
        return console.post(USERS, action="delete_selected", _selected_action=pk, post="yes")
    if how == "password":
        return console.post(f"{USERS}{pk}/password/", usable_password="false", **{"unset-password": "1"})
    return console.submit(f"{USERS}{pk}/change/", **{how: []})


@pytest.mark.parametrize(
    "how", ["console", "is_superuser", "is_staff", "is_active", "delete", "bulk", "password"]
)
def test_a_superuser_can_be_removed_only_if_another_can_log_in(console, how):
    User.objects.create_superuser("only-tokens")
    User.objects.create_superuser("inactive", password="x", is_active=False)
    admin = User.objects.filter(username="admin").values()
    before = list(admin.all())
    assert "no other superuser could log in" in remove_admin(console, how).text
    assert list(admin.all()) == before
    User.objects.create_superuser("other", password="x")
    remove_admin(console, how)
    assert list(admin.all()) != before


def test_all_superusers_cannot_be_deleted_together(console):
    User.objects.create_superuser("other", password="x")
    ids = list(User.objects.values_list("pk", flat=True))
    console.post(USERS, action="delete_selected", _selected_action=ids, post="yes")
    assert User.objects.count() == 2
