"""The console shows a credential only in the form of someone who may change it."""

from jobs import operations
from jobs.models import Job
from tests.support.browser import JOBS, RUNS

COMMAND = {"type": "command", "command": "mysqldump -phunter2 shop", "env": {"PGPASSWORD": "hunter2"}}


def test_no_page_shows_a_credential(member, world):
    job = world.job(60)
    operations.edit(world.caller, job.pk, {"target": COMMAND})
    operations.edit(world.caller, job.pk, {"target": COMMAND | {"env": {"PGPASSWORD": "hunter22"}}})
    run, _ = operations.run_now(world.caller, job.pk)
    viewer = member("viewer")
    for url in (JOBS, f"{JOBS}{job.pk}/", f"{JOBS}{job.pk}/history/", f"{RUNS}{run.pk}/"):
        page = viewer.open(url).response.content.decode()
        assert ("hunter2" in page, "-p***" in page) == (False, True), url
    assert "A hidden value changed" in viewer.open(f"{JOBS}{job.pk}/history/").text


def test_an_operator_edits_a_command_job_without_seeing_or_losing_its_credentials(member, world):
    job = world.job(60, target=COMMAND)
    url, operator = f"{JOBS}{job.pk}/change/", member("operator")
    assert operator.open(url).fields["env"] == "PGPASSWORD=***"
    assert member("developer").open(url).fields["env"] == "PGPASSWORD=hunter2"
    operator.submit(url, name="renamed")
    saved = Job.objects.get()
    assert (saved.name, saved.target) == ("renamed", job.target)
