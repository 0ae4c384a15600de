"""What the console offers to each role. `tests/runs/access` checks what it allows."""

import pytest
from django.contrib.auth.models import Group

from jobs import operations
from jobs.models import Job
from tests.support.browser import JOBS, QUEUES, RUNS


@pytest.fixture
def run(world):
    return operations.run_now(world.caller, world.job(10, name="Payroll").pk)[0]


def test_staff_with_no_role_are_told_so(member):
    assert "Ask an administrator" in member(None).open("/admin/").text


def test_a_viewer_is_offered_no_change(member, run):
    viewer, job_url = member("viewer", "default", "view_queue"), f"{JOBS}{run.job_id}/"
    for url in (JOBS, job_url, f"{job_url}history/", RUNS, f"{RUNS}{run.pk}/", QUEUES):
        shown = viewer.open(url)
        assert shown.status == 200
        assert set(shown.controls) <= {"Filter", "Explain"}, url
        assert not [link for link in shown.links if "/add/" in link]


def test_permission_to_view_queues_does_not_allow_changes(member):
    operator = member("operator", "default", "view_queue")
    for page in ("add/", "default/change/", "default/pause/"):
        assert operator.post(QUEUES + page, name="new", paused="true").status == 403


def test_an_operator_is_offered_changes_but_no_queues_or_teams(member, run):
    operator = member("operator")
    assert {"Pause", "Edit", "Delete"} <= set(operator.open(f"{JOBS}{run.job_id}/").controls)
    home = operator.open("/admin/").html
    assert [url in home for url in (QUEUES, "/tickbook_jobs/team/", "/token/")] == [False, False, True]


def test_a_member_adds_jobs_to_their_own_team(member):
    operator = member("operator", "other")
    operator.submit(f"{JOBS}add/", name="Ours", cron="@daily", url="https://example.com/")
    assert Job.objects.get().team == Group.objects.get(name="other")


def test_the_form_offers_python_to_an_operator_whose_team_has_allowed_tasks(member, settings):
    operator, task = member("operator"), "tests.sample_tasks.noop"
    assert 'value="python"' not in operator.open(f"{JOBS}add/").html
    settings.TICKBOOK_TEAM_TASKS = {"default": [task]}
    assert 'value="python"' in operator.open(f"{JOBS}add/").html
    operator.submit(f"{JOBS}add/", name="Ours", cron="@daily", target="python", task=task)
    assert Job.objects.get().target["task"] == task


def test_jobs_and_runs_each_need_their_own_permission(member, run):
    run_url = f"{RUNS}{run.pk}/"
    only_runs = member(None, "default", "view_run")
    for shown in (only_runs.open(RUNS), only_runs.open(run_url)):
        assert (shown.status, "Payroll" in shown.html) == (200, False)
    only_jobs = member(None, "default", "view_job", "view_queue")
    assert run_url not in only_jobs.open(f"{JOBS}{run.job_id}/").links
