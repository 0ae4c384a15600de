"""Walks every route of the console's sections, so that a new one is covered when it is added."""

import pytest
from django.contrib import admin
from django.contrib.auth.models import Group
from django.test import Client

from jobs import operations
from jobs.models import Event, Job
from runs.models import Queue, Run
from tests.integration.admin.browsing import JOBS, QUEUES, RUNS

READING = {"changelist", "page", "history", "preview"}
FIELDS = {"paused": "true", "name": "made", "max_running": 1}


@pytest.fixture
def routes(world):
    """(model, name, address) of each page, about a job and a run of the team `default`."""
    job = world.job(10, name="Payroll", key="payroll")
    run, _ = operations.run_now(world.caller, job.pk)
    found = []
    for model, pk in ((Job, job.pk), (Run, run.pk), (Queue, "default")):
        section = admin.site.get_model_admin(model)
        for route, name, _ in section.pages:
            url = section.url(name, pk) if "<" in route else section.url(name)
            found.append((model, name, f"{url}?id={pk}" if name.endswith("_many") else url))
    return found


def stored():
    return [list(model.objects.order_by("pk").values()) for model in (Job, Run, Queue, Event)]


def test_nothing_answers_without_a_login(client, routes):
    for url in ["/admin/", *(url for *_, url in routes)]:
        for response in (client.get(url), client.post(url)):
            assert (response.status_code, response["Location"].split("?")[0]) == (302, "/admin/login/")


def test_only_a_post_with_its_csrf_token_changes_anything(admin_user, routes):
    client, before = Client(enforce_csrf_checks=True), stored()
    client.force_login(admin_user)
    for *_, url in routes:
        assert client.get(url).status_code in (200, 405)
        assert client.post(url, FIELDS).status_code == 403
    assert stored() == before


def test_staff_with_no_role_get_nothing(member, routes):
    nobody = member(None)
    assert {nobody.open(url).status for *_, url in routes} == {403}
    assert "You have no permissions yet" in nobody.open("/admin/").text


def test_a_viewer_reads_and_is_offered_no_change(member, routes):
    viewer, before = member("viewer", "default", "view_queue"), stored()
    for model, name, url in routes:
        shown = viewer.open(url)
        if name in READING or (model, name) == (Run, "change"):
            assert shown.status == (405 if name == "preview" else 200)
            assert set(shown.controls) <= {"Filter"}, url
            assert not [link for link in shown.links if "/add/" in link]
        else:
            assert (shown.status, viewer.post(url, **FIELDS).status) == (403, 403)
    assert stored() == before


def test_an_operator_is_offered_changes_but_no_queues(member, routes):
    operator = member("operator")
    assert {"Pause", "Edit", "Delete"} <= set(operator.open(f"{JOBS}{Job.objects.get().pk}/").controls)
    assert QUEUES not in operator.open("/admin/").html
    assert {operator.open(url).status for model, _, url in routes if model is Queue} == {403}


def test_another_team_sees_and_touches_nothing(member, routes):
    stranger, before, job = member("developer", "other"), stored(), Job.objects.get()
    for model, _, url in routes:
        for shown in (stranger.open(url), stranger.post(url)):
            assert "Payroll" not in shown.html
            if model is not Queue and any(part.isdecimal() for part in url.split("/")):
                assert shown.status in (404, 405)
    assert stranger.open(RUNS).rows == stranger.open(JOBS, team="default", q="payroll").rows == []
    assert "Payroll" not in stranger.open(RUNS, job=job.pk).html
    after = {"schedule": "after", "depends_on": job.pk, "timezone": "UTC"}
    for more in ({}, {"team": "default"}, {"job": job.pk}):
        assert "Payroll" not in stranger.post(f"{JOBS}preview/", **after | more).html
    assert stored() == before


def test_a_member_adds_jobs_to_their_own_team(member):
    operator = member("operator", "other")
    operator.submit(f"{JOBS}add/", name="Ours", cron="@daily", url="https://example.com/")
    assert Job.objects.get().team == Group.objects.get(name="other")


def test_jobs_and_runs_each_need_their_own_permission(member, routes):
    run_url = f"{RUNS}{Run.objects.get().pk}/"
    only_runs = member(None, "default", "view_run")
    for shown in (only_runs.open(RUNS), only_runs.open(run_url)):
        assert (shown.status, "Payroll" in shown.html) == (200, False)
    only_jobs = member(None, "default", "view_job", "view_queue")
    assert run_url not in only_jobs.open(f"{JOBS}{Job.objects.get().pk}/").links
