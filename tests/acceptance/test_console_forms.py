"""Back, reload, a double click and an ended login, in Chromium."""

import threading

import pytest
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from jobs import operations
from jobs.models import Job
from runs.access.callers import Caller
from runs.admin.common import pages
from runs.models import Run
from runs.models.token import Token
from tests.acceptance.test_console import NOW, create, page  # noqa: F401
from tests.support.browser import JOBS
from tests.support.stepping import TARGET


@pytest.fixture
def tab(page):  # noqa: F811
    return page


@pytest.fixture
def job(tab):
    return create({"name": "job", "cron": "@daily", "target": TARGET})


@pytest.fixture
def double_click(tab, monkeypatch):
    """Click a button twice. The server answers the first request only when it has the second too."""
    first, both, run_once = threading.Event(), threading.Barrier(2), pages.run_once

    def held(*args, **kwargs):
        first.set()
        both.wait(30)
        return run_once(*args, **kwargs)

    def click(name):
        box = tab.get_by_role("button", name=name, exact=True)
        box.scroll_into_view_if_needed()
        box = box.bounding_box()
        first.clear()
        with monkeypatch.context() as patch:
            patch.setattr(pages, "run_once", held)
            tab.mouse.click(box["x"] + 5, box["y"] + 5)
            assert first.wait(30)
            with tab.expect_event("load"):
                tab.mouse.click(box["x"] + 5, box["y"] + 5)

    return click


def name_field(tab):
    return tab.get_by_label("Name", exact=True)


def save(tab):
    with tab.expect_navigation():
        tab.get_by_role("button", name="Save", exact=True).click()


def fill_in_a_job(tab):
    tab.goto(f"{JOBS}add/")
    name_field(tab).fill("Typed")
    tab.get_by_label("Cron expression").fill("@daily")
    tab.get_by_label("URL", exact=True).fill("https://example.com/")


def test_a_double_click_adds_one_job(tab, double_click):
    fill_in_a_job(tab)
    double_click("Save")
    expect(tab.locator(".messagelist li")).to_have_text(["Added Typed."])
    assert Job.objects.count() == 1


def test_a_double_click_saves_an_edit_and_runs_a_job_once(tab, job, double_click):
    tab.goto(f"{JOBS}{job.pk}/change/")
    name_field(tab).fill("Mine")
    double_click("Save")
    expect(tab.locator(".messagelist li")).to_have_text(["Saved Mine."])
    double_click("Run now")
    expect(tab.locator(".messagelist li")).to_have_text(["Mine: a run is queued."])
    assert Run.objects.count() == 1


def test_a_double_click_and_a_reload_show_one_token(tab, double_click):
    tab.goto("/admin/tickbook_runs/token/add/")
    name_field(tab).fill("CI")
    double_click("Create")
    token = tab.locator("#token").inner_text()
    tab.reload()
    expect(tab.locator("#token")).to_have_text(token)
    assert Token.objects.count() == 1


def test_a_double_click_changes_your_password_and_leaves_you_logged_in(tab):
    tab.goto("/admin/password_change/")
    tab.fill("[name=old_password]", "secret")
    for name in ("new_password1", "new_password2"):
        tab.fill(f"[name={name}]", "a long phrase")
    tab.get_by_role("button", name="Change my password").dblclick(delay=20)
    expect(tab.get_by_text("Your password was changed.")).to_be_visible()


def test_back_cannot_undo_anothers_edit(tab, job):
    tab.goto(f"{JOBS}{job.pk}/change/")
    tab.get_by_text("Policies").click()
    tab.get_by_label("Priority").fill("1")
    tab.get_by_label("Overlap").select_option("skip")
    tab.get_by_label("Key", exact=True).fill("mine")
    save(tab)
    operations.edit(Caller("tester", NOW), job.pk, {"priority": 5, "overlap": "queue", "key": "theirs"})
    tab.go_back()
    name_field(tab).fill("Mine")
    save(tab)
    assert Job.objects.values_list("priority", "overlap", "key").get() == (5, "queue", "theirs")


def test_back_cannot_make_an_account_active_again(tab):
    user = User.objects.create_user("op", is_active=False)
    for url in (
        f"/admin/tickbook_jobs/team/accounts/{user.pk}/change/",
        f"/admin/auth/user/{user.pk}/change/",
    ):
        tab.goto(url)
        tab.get_by_label("Active").check()
        save(tab)
        assert User.objects.filter(pk=user.pk, is_active=True).update(is_active=False)
        tab.go_back()
        save(tab)
        assert not User.objects.get(pk=user.pk).is_active


def test_a_refused_save_names_the_change_and_a_second_keeps_both(tab, job):
    tab.goto(f"{JOBS}{job.pk}/change/")
    name_field(tab).fill("Mine")
    theirs = {"cron": None, "every_seconds": 300, "ends_at": "2030-01-01T00:00:00Z"}
    operations.edit(Caller("tester", NOW), job.pk, theirs)
    save(tab)
    expect(tab.get_by_role("alert")).to_contain_text("Kind of schedule is now Interval.")
    expect(tab.get_by_role("alert")).not_to_contain_text("your value")
    save(tab)
    assert Job.objects.values_list("name", "every_seconds", "ends_at__year").get() == ("Mine", 300, 2030)


def test_a_forms_input_survives_an_expired_login(tab):
    fill_in_a_job(tab)
    tab.wait_for_load_state("networkidle")
    Session.objects.all().delete()
    save(tab)
    tab.fill("[name=username]", "ada")
    tab.fill("[name=password]", "secret")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("your login had ended")
    tab.reload()
    expect(name_field(tab)).to_have_value("Typed")
    assert not Job.objects.exists()
    save(tab)
    assert Job.objects.get().target["url"] == "https://example.com/"
