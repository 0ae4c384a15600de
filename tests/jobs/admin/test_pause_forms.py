import pytest

from jobs import operations
from jobs.models import Job
from runs.access.callers import Caller
from runs.models import Run
from tests.support.browser import JOBS
from tests.support.stepping import at

END = "2027-01-01T01:00"


def pause_of(job):
    return Job.objects.values_list("status", "pause_reason", "paused_until").get(pk=job.pk)


def pause_by_ana(world, job, **terms):
    operations.pause(Caller("ana", world.now), job.pk, **terms)


def test_a_bulk_pause_skips_paused_jobs_and_names_them_all(console, world):
    active, *paused = [world.job(10, name=f"Job{number}") for number in range(8)]
    url = f"{JOBS}pause/?" + "&".join(f"id={job.pk}" for job in (active, *paused))
    fields = console.open(url).fields
    for job in paused:
        pause_by_ana(world, job, reason="Broken")
    shown = console.post(url, **fields | {"reason": "Deploy", "until": END})
    assert f"{', '.join(job.name for job in paused)}: already paused" in shown.text
    assert pause_of(active) == ("paused", "Deploy", at(3600))
    assert set(map(pause_of, paused)) == {("paused", "Broken", None)}


def test_a_selection_of_one_is_a_bulk_pause_too(console, world):
    pause_by_ana(world, job := world.job(10))
    assert "already paused" in console.submit(f"{JOBS}pause/?id={job.pk}", until=END).text
    assert pause_of(job) == ("paused", "", None)


def test_a_form_opened_before_anothers_pause_is_refused(console, world):
    job = world.job(10)
    fields = console.open(url := f"{JOBS}{job.pk}/pause/").fields
    pause_by_ana(world, job)
    shown = console.post(url, **fields | {"until": END})
    assert "Not saved" in shown.text
    assert "already paused by ana" in shown.text
    assert pause_of(job) == ("paused", "", None)
    console.post(url, **shown.fields)
    assert pause_of(job) == ("paused", "", at(3600))


@pytest.mark.parametrize("address", ["{}/resume/", "resume/?id={}"])
def test_a_resume_form_opened_before_the_pause_was_changed_is_refused(console, world, address):
    operations.pause(world.caller, (job := world.job(10)).pk, reason="Deploy")
    fields = console.open(url := JOBS + address.format(job.pk)).fields
    pause_by_ana(world, job, reason="Broken", replace=True)
    assert "Not saved" in console.post(url, **fields).text
    assert pause_of(job) == ("paused", "Broken", None)


def test_emptying_the_end_removes_it(console, world):
    pause_by_ana(world, job := world.job(10), until=at(60))
    assert "the pause is changed" in console.submit(f"{JOBS}{job.pk}/pause/", until="").text
    assert world.go(100).schedule().work() == []
    assert pause_of(job) == ("paused", "", None)


def test_the_resume_form_counts_the_backfill_first(console, world):
    job = world.job(20)
    pause_by_ana(world.go(1), job)
    operations.edit(world.go(95).caller, job.pk, {"every_seconds": 2})
    url = f"{JOBS}{job.pk}/resume/"
    assert "That is 4 runs so far" in console.open(url).text
    console.submit(url, backfill="on")
    assert Run.objects.count() == 4


def test_the_resume_form_says_when_there_are_too_many(console, world):
    pause_by_ana(world, job := world.job(1))
    world.go(60_000)
    assert "more than 50,000 fire times" in console.open(f"{JOBS}{job.pk}/resume/").text


@pytest.mark.parametrize("action", ["cancel", "delete"])
def test_a_confirmation_opened_before_an_edit_is_refused(console, world, action):
    job = world.job(10)
    fields = console.open(url := f"{JOBS}{job.pk}/{action}/").fields
    operations.edit(world.caller, job.pk, {"name": "Needed after all"})
    assert "Not saved" in console.post(url, **fields).text
    assert Job.objects.get().status == "active"
