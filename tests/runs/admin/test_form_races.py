"""Forms that arrive at the same instant, each on a connection of its own, as in several web processes."""

from functools import partial

import pytest
from django.contrib.auth.models import User
from django.test import Client

from jobs import operations
from jobs.models import Job
from runs.access.callers import Caller
from runs.db import clock
from runs.models import Queue, Run
from tests.jobs.admin.test_people import account_url
from tests.support.browser import JOBS, QUEUES, Browser
from tests.support.racing import PATIENCE, blocked, together, uncommitted
from tests.support.stepping import TARGET

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def console_clock():
    """Replace the folder's fixture, so that these tests use the database's own clock."""


def browser_of(user):
    client = Client()
    client.force_login(user)
    return Browser(client)


def new_job():
    return operations.create(
        Caller("tester", clock.now()), {"name": "job", "cron": "@daily", "target": TARGET}
    )


def send_at_once(user, url, fields):
    pages = together(*(partial(browser_of(user).post, url, **fields) for _ in range(4)))
    assert len({tuple(page.response.redirect_chain) for page in pages}) == 1
    return pages


def test_a_new_job_is_added_once(admin_user):
    url, typed = f"{JOBS}add/", {"name": "Once", "cron": "@daily", "url": "https://example.com/"}
    pages = send_at_once(admin_user, url, browser_of(admin_user).open(url).fields | typed)
    assert all("Added Once." in page.text for page in pages)
    assert Job.objects.count() == 1


def test_a_bulk_action_is_done_once(admin_user):
    url = f"{JOBS}run/?" + "&".join(f"id={new_job().pk}" for _ in range(3))
    pages = send_at_once(admin_user, url, browser_of(admin_user).open(url).fields)
    assert all("a run is queued" in page.text for page in pages)
    assert Run.objects.count() == 3


@pytest.mark.postgres
def test_a_save_waits_for_an_edit_and_then_sees_it(admin_user):
    job, browser = new_job(), browser_of(admin_user)
    fields = browser.open(url := f"{JOBS}{job.pk}/change/").fields | {"name": "Mine"}
    with uncommitted(lambda: operations.edit(Caller("tester", clock.now()), job.pk, {"priority": 5})):
        save = blocked(lambda: browser.post(url, **fields))
    assert "Priority is now 5." in save.result(PATIENCE).text
    assert Job.objects.values_list("name", "priority").get() == ("job", 5)


@pytest.mark.postgres
def test_a_queues_first_settings_are_not_overwritten(admin_user):
    browser = browser_of(admin_user)
    fields = browser.open(url := f"{QUEUES}mail/change/").fields | {"max_per_second": "1"}
    with uncommitted(lambda: Queue.objects.create(name="mail", max_running=2)):
        save = blocked(lambda: browser.post(url, **fields))
    assert "has settings already" in save.result(PATIENCE).text
    assert Queue.objects.get().max_running == 2


@pytest.mark.postgres
@pytest.mark.parametrize("page", ["console", "change", "delete"])
def test_two_superusers_cannot_remove_each_other(page):
    ada, bob = (User.objects.create_superuser(name, password="x") for name in ("ada", "bob"))

    def removal(by, other):
        url = account_url(other.username) if page == "console" else f"/admin/auth/user/{other.pk}/{page}/"
        browser = browser_of(by)
        return partial(browser.client.post, url, browser.open(url).fields | {"is_active": []})

    first, second = removal(ada, bob), removal(bob, ada)
    with uncommitted(first):
        late = blocked(second)
    late.result(PATIENCE)
    assert list(User.objects.filter(is_active=True)) == [ada]
