"""A form that is saved over someone else's change."""

import pytest
from django.contrib.auth.models import Group, User

from jobs import operations
from jobs.alerts import operations as alerts
from runs.models import Queue, Secret
from runs.queue.operations import set_queue
from tests.jobs.admin.test_people import ACCOUNTS, TEAMS
from tests.runs.admin.test_secrets import SECRETS
from tests.support.browser import ALERTS, JOBS, QUEUES
from tests.support.secret_store import OLD, value_of


def refused(console, url, fields):
    shown = console.post(url, **fields)
    assert "Not saved: someone else changed this" in shown.text
    return shown


def test_a_job_keeps_both_edits_when_it_is_saved_again(console, world):
    job = world.job(10)
    url = f"{JOBS}{job.pk}/change/"
    fields = console.open(url).fields | {"name": "Mine", "queue": "mine"}
    operations.edit(world.caller, job.pk, {"priority": 5, "overlap": "skip", "queue": "theirs"})
    shown = refused(console, url, fields)
    assert "Priority is now 5. Overlap is now Skip the new run." in shown.text
    assert "Queue is now theirs. The form has your value, which would replace it." in shown.text
    job.refresh_from_db()
    assert (job.name, job.queue) == ("job", "theirs")
    console.post(url, **shown.fields)
    job.refresh_from_db()
    assert (job.name, job.queue, job.priority, job.overlap) == ("Mine", "mine", 5, "skip")


def test_fields_that_the_browser_left_out_take_the_stored_values(console, world):
    job = world.job(10)
    url = f"{JOBS}{job.pk}/change/"
    fields = console.open(url).fields | {"name": "Mine"}
    del fields["on"], fields["emails"], fields["webhooks"]  # disabled while the job has its team's alerts
    operations.edit(world.caller, job.pk, {"alerts": {"emails": ["a@example.com"]}})
    job.refresh_from_db()
    theirs = job.alerts
    console.post(url, **refused(console, url, fields).fields)
    job.refresh_from_db()
    assert (job.name, job.alerts) == ("Mine", theirs)


def test_firing_and_pausing_do_not_make_a_jobs_form_stale(console, world):
    job = world.job(10)
    fields = console.open(url := f"{JOBS}{job.pk}/change/").fields
    world.go(30).schedule().work()
    operations.pause(world.caller, job.pk)
    assert "Saved Mine." in console.post(url, **fields | {"name": "Mine"}).text


@pytest.mark.parametrize("opened_on", ["", "forged:signature", "\0"])
def test_a_form_without_a_valid_snapshot_is_refused(console, world, opened_on):
    job = world.job(10)
    fields = console.open(url := f"{JOBS}{job.pk}/change/").fields | {"name": "Mine", "opened_on": opened_on}
    assert refused(console, url, fields).fields["name"] == "Mine"


def test_a_stale_form_for_a_queues_limits_keeps_both_changes(console, world):
    fields = console.open(url := f"{QUEUES}mail/change/").fields | {"max_running": "3"}
    set_queue(world.caller, "mail", {"dedicated": True})
    shown = refused(console, url, fields)
    assert "Dedicated is now ticked." in shown.text
    console.post(url, **shown.fields)
    assert Queue.objects.values_list("max_running", "dedicated").get() == (3, True)


def test_a_stale_form_for_a_teams_alerts_keeps_both_changes(console, world):
    team = Group.objects.create(name="sales")
    fields = console.open(url := f"{ALERTS}teams/{team.pk}/").fields | {"webhooks": "https://example.com/"}
    alerts.set_default(world.caller, "sales", {"emails": ["b@example.com"]})
    console.post(url, **refused(console, url, fields).fields)
    rules = alerts.team_default(team.pk)
    assert (rules["emails"], rules["webhooks"]) == (["b@example.com"], ["https://example.com/"])


@pytest.mark.parametrize("page", ["", "delete/"])
def test_a_stale_form_for_a_secret_is_refused_and_shows_no_value(console, world, settings, page):
    settings.TICKBOOK_ENCRYPTION_KEYS = [OLD]
    console.submit(f"{SECRETS}add/", name="KEY", team="default", value="first")
    url = f"{SECRETS}{Secret.objects.get().pk}/"
    fields = console.open(url + page).fields | {"value": "hunter2"}
    world.go(1)
    console.submit(url, value="theirs")
    shown = refused(console, url + page, fields)
    assert "Its value was changed." in shown.text
    assert ("Value is never kept" in shown.text) == (page == "")
    assert "hunter2" not in shown.html
    assert value_of(Secret.objects.get()) == "theirs"


@pytest.mark.parametrize("url", [TEAMS + "{}/change/", TEAMS + "{}/delete/", "/admin/auth/group/{}/change/"])
def test_a_stale_form_for_a_team_is_refused(console, url):
    url = url.format(Group.objects.create(name="sales").pk)
    fields = console.open(url).fields | {"name": "mine"}
    Group.objects.update(name="<b>theirs")
    assert "Name is now <b>theirs." in refused(console, url, fields).text
    assert Group.objects.get().name == "<b>theirs"


@pytest.mark.parametrize("url", [ACCOUNTS + "{}/change/", "/admin/auth/user/{}/change/"])
def test_an_account_that_was_deactivated_stays_so(console, url):
    user = User.objects.create_user("op", password="old", is_staff=True)
    fields = console.open(url := url.format(user.pk)).fields | {"is_staff": []}
    user.is_active = False
    user.set_password("new")
    user.save()
    shown = refused(console, url, fields)
    assert "Active is now not ticked. Its password was changed." in shown.text
    assert user.password not in shown.html
    console.post(url, **shown.fields)
    assert User.objects.values_list("is_active", "is_staff").get(pk=user.pk) == (False, False)


def test_a_login_does_not_make_djangos_user_page_stale(console, client):
    user = User.objects.create_user("op", is_staff=True)
    fields = console.open(url := f"/admin/auth/user/{user.pk}/change/").fields
    client.force_login(user)
    assert "changed successfully" in console.post(url, **fields | {"email": "op@example.com"}).text


def test_an_edit_is_kept_when_the_other_person_chose_another_kind_of_schedule(console, world):
    job = world.job(10)
    url = f"{JOBS}{job.pk}/change/"
    fields = console.open(url).fields | {"every": "30"}
    operations.edit(world.caller, job.pk, {"every_seconds": None, "cron": "0 3 * * *"})
    shown = refused(console, url, fields)
    console.post(url, **shown.fields)
    job.refresh_from_db()
    assert (job.every_seconds, job.cron or None) == (30, None)
    assert "Kind of schedule is now Cron. The form has your value, which would replace it." in shown.text
