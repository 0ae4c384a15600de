"""A job's limit and a team's quota in the console."""

import pytest
from django.contrib.auth.models import Group

from jobs.models import Job
from runs.access.callers import Caller
from runs.errors import Forbidden
from runs.models import KeyCheck, LimitKey, TeamQuota
from runs.queue.operations import set_quota
from tests.support.browser import JOBS

TEAMS = "/admin/tickbook_jobs/team/"
MINIMAL = {"name": "Report", "cron": "0 6 * * *", "url": "https://example.com/hook"}
LIMIT = {"key": "<i>a  b</i>", "max_running": 2, "max_per_second": 0.00001}


def test_a_limit_is_added_shown_kept_and_removed(console):
    page = console.submit(f"{JOBS}add/", **MINIMAL, **{f"limit_{name}": LIMIT[name] for name in LIMIT})
    job = Job.objects.get()
    url = f"{JOBS}{job.pk}/change/"
    assert job.limit == LIMIT
    assert "Limit 2 at once, 0.00001 a second, for the key “<i>a b</i>”" in page.text
    assert "Nothing was changed" in console.submit(url).text
    without_section = {
        name: value for name, value in console.open(url).fields.items() if "limit_" not in name
    }
    assert "Nothing was changed" in console.post(url, **without_section).text
    assert "limit.max_running 2 3" in console.submit(url, limit_max_running=3).text
    page = console.submit(url, limit_key="", limit_max_running="", limit_max_per_second="")
    assert (Job.objects.get().limit, "limit.key <i>a b</i>" in page.text) == (None, True)


@pytest.mark.parametrize(
    ("typed", "field", "message"),
    [
        ({"limit_key": "a"}, "limit_max_running", "or empty the key"),
        ({"limit_max_per_second": 2}, "limit_key", "Give a key"),
        ({"limit_key": "x" * 201, "limit_max_running": 1}, "limit_key", "200 characters"),
        (
            {"limit_key": "a", "limit_max_running": -1},
            "limit_max_running",
            "1 to 1,000,000, or leave it empty",
        ),
        ({"limit_key": "a", "limit_max_per_second": "x"}, "limit_max_per_second", "a number"),
    ],
)
def test_a_mistake_in_a_limit_is_shown_on_its_field(console, typed, field, message):
    errors = console.submit(f"{JOBS}add/", **MINIMAL, **typed).errors
    assert (list(errors), message in errors[field][0], Job.objects.exists()) == ([field], True, False)


@pytest.fixture
def team(db):
    return Group.objects.create(name="sales")


def test_a_quota_is_set_listed_and_removed(console, team):
    url = f"{TEAMS}{team.pk}/quota/"
    assert "1,000 at once, 2 a second" in console.submit(url, max_running=1000, max_per_second=2).text
    assert console.open(url).fields["max_per_second"] == "2"
    assert "or leave it empty" in console.submit(url, max_running=0).errors["max_running"][0]
    console.submit(url, max_running="", max_per_second="")
    assert not TeamQuota.objects.get().limited


def test_a_stale_form_does_not_undo_a_quota(console, team, world):
    url = f"{TEAMS}{team.pk}/quota/"
    opened = console.open(url).fields
    set_quota(world.caller, team.pk, {"max_running": 5})
    again = console.post(url, **opened | {"max_per_second": 3})
    assert TeamQuota.objects.values_list("max_running", "max_per_second").get() == (5, None)
    console.post(url, **again.fields)
    assert TeamQuota.objects.values_list("max_running", "max_per_second").get() == (5, 3)


def test_only_a_superuser_may_call_the_operation(team, django_user_model):
    with pytest.raises(Forbidden):
        set_quota(Caller.of(django_user_model.objects.create_user("ada")), team.pk, {"max_running": 1})


def test_deleting_a_team_deletes_its_quota_and_keys(console, team, world):
    other = Group.objects.create(name="finance")
    for each in (team, other):
        set_quota(world.caller, each.pk, {"max_running": 1})
        LimitKey.objects.create(team_id=each.pk, key="a", check_at=world.now)
        KeyCheck.objects.create(team_id=each.pk, key="a")
    assert "Deleted the team" in console.submit(f"{TEAMS}{team.pk}/delete/").text
    assert [model.objects.get().team_id for model in (TeamQuota, LimitKey, KeyCheck)] == [other.pk] * 3
