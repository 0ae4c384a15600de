"""An operator's paths through the console, in Chromium."""

import pytest
from playwright.sync_api import expect

from jobs import operations
from jobs.models import Job
from runs import clock
from runs.access import Caller
from runs.models import Run
from tests.integration.admin.awkward_jobs import AWKWARD, definition
from tests.integration.admin.browsing import JOBS, QUEUES, RUNS


@pytest.fixture
def page(page, live_server, django_user_model):
    """Logged in. The test fails on a script's error, a missing file or a request to another host."""
    django_user_model.objects.create_superuser("ada", password="secret")
    expect.set_options(timeout=30_000)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda r: r.url.startswith((live_server.url, "data:")) or faults.append(r.url))
    page.on("response", lambda r: r.status < 400 or faults.append(r.url))
    page.goto("/admin/")
    page.fill("[name=username]", "ada")
    page.fill("[name=password]", "secret")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Console")
    yield page
    assert faults == []


def create(data):
    return operations.create(Caller("tester", clock.now()), data)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


@pytest.mark.both_databases
def test_create_pause_resume_backfill_and_read_the_runs(page, deployment):
    follow(page, "Add a job")
    page.get_by_label("Name").fill("Yearly report")
    page.get_by_label("Cron expression").fill("0 6 1 1 *")
    page.get_by_label("Time zone").select_option("America/New_York")
    expect(page.locator("#preview")).to_contain_text("-01-01 06:00:00 EST")
    expect(page.get_by_label("Run at")).to_be_hidden()
    page.get_by_role("radio", name="Command").check()
    expect(page.get_by_label("URL")).to_be_hidden()
    page.get_by_role("textbox", name="Command").fill(
        'echo "<b>report</b>"\necho "for $TICKBOOK_SCHEDULED_FOR"'
    )
    expect(page.get_by_label("Attempts")).to_be_hidden()
    page.get_by_text("Policies").click()
    page.get_by_label("Attempts").fill("0")
    press(page, "Save")
    expect(page.get_by_label("Attempts")).to_be_focused()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Yearly report Active")

    follow(page, "Pause")
    page.get_by_label("Reason").fill("Moving the database")
    press(page, "Pause")
    expect(page.locator("h1")).to_have_text("Yearly report Paused")
    follow(page, "Resume")
    press(page, "Resume")
    expect(page.locator("#trail")).to_contain_text("Resumed by ada")

    create(definition("0123"))
    follow(page, "Jobs")
    for action, state in (("Pause", "Paused"), ("Resume", "Active")):
        expect(page.get_by_role("button", name=action)).to_be_disabled()
        page.get_by_label("Select all on this page").check()
        press(page, action)
        expect(page.locator("h1")).to_have_text(f"{action}: 2 jobs")
        press(page, action)
        expect(page.locator("tbody .badge")).to_have_text([state, state])

    follow(page, "Yearly report")
    follow(page, "Backfill")
    page.get_by_label("From").fill("2023-01-01T00:00")
    page.get_by_label("To", exact=True).fill("2024-12-31T00:00")
    press(page, "Count the runs")
    expect(page.get_by_text("This would make 2 runs")).to_be_visible()
    assert not Run.objects.exists()
    press(page, "Backfill 2 runs")
    expect(page.locator("#runs .badge")).to_have_text(["Waiting", "Waiting"])

    deployment.run("run_worker", "--once")
    follow(page, "All runs")
    expect(page.locator("tbody .badge")).to_have_text(["Succeeded", "Succeeded"])
    page.locator("tbody th a").first.click()
    expect(page.locator(".attempt pre")).to_have_text("<b>report</b> for 2024-01-01T11:00:00Z")


def test_saving_a_job_unchanged_changes_nothing(page):
    for job in [create(definition(key)) for key in AWKWARD]:
        page.goto(f"{JOBS}{job.pk}/change/")
        press(page, "Save")
        expect(page.locator(".messagelist"), job.key).to_have_text("Nothing was changed.")
    assert set(Job.objects.values_list("version", flat=True)) == {1}


def test_no_page_is_wider_than_a_phone(page):
    long = {"name": "n" * 200, "key": "k" * 200, "queue": "q" * 100}
    job = create(definition("text-body") | long)
    operations.edit(Caller("tester", clock.now()), job.pk, {"key": "e" * 200})
    run, _ = operations.run_now(Caller("tester", clock.now()), job.pk)
    page.set_viewport_size({"width": 360, "height": 740})
    of_job = [f"{JOBS}{job.pk}/{name}" for name in ("", "change/", "pause/", "backfill/", "history/")]
    for url in ("/admin/", JOBS, RUNS, QUEUES, f"{RUNS}{run.pk}/", *of_job):
        page.goto(url)
        expect(page.locator("body.console")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, url
