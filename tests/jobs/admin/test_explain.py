from datetime import UTC, datetime, timedelta

from jobs import operations
from runs.models import Run
from tests.support.browser import JOBS, RUNS


def test_the_page_links_to_the_nearest_fire_times_and_their_runs(console, world):
    job = world.job(cron="* * * * *", timezone="Asia/Kolkata")
    world.go(100).schedule().work()
    url = f"{JOBS}{job.pk}/explain/"
    page = console.open(url, at="2027-01-01T05:31:30")
    assert "2027-01-01 05:31:30 IST Not scheduled" in page.text
    earlier, later = (console.open(url + link) for link in page.links if link.startswith("?at="))
    assert "Upcoming" in later.text
    assert earlier.fields["at"] == "2027-01-01T05:31:00"
    assert f"{RUNS}{Run.objects.get().pk}/" in earlier.links


def test_backfill_is_offered_to_those_who_may_and_counts_first(console, member, world):
    job = world.job(10)
    operations.pause(world.caller, job.pk, reason="<script>alert(1)</script>")
    world.go(35)
    url = f"{JOBS}{job.pk}/explain/?at=2027-01-01T00:00:20"
    page = console.open(url)
    assert "<script>alert(1)</script>" in page.text
    assert "<script>alert" not in page.html
    assert "Backfill this time…" not in member("viewer").open(url).controls
    assert "Backfill this time…" in page.controls
    assert "This would make 1 run" in console.post(f"{JOBS}{job.pk}/backfill/", **page.fields).text
    assert not Run.objects.exists()


def test_a_user_who_cannot_view_runs_sees_no_error_text_and_no_link(console, member, world):
    job = world.job(10, max_attempts=1)
    world.finish(*world.go(10).schedule().claim(), outcome="failed", error="Disk full")
    url = f"{JOBS}{job.pk}/explain/?at=2027-01-01T00:00:10"
    assert "Disk full" in console.open(url).text
    page = member(None, "default", "view_job").open(url)
    assert "Failed" in page.text
    assert "Disk full" not in page.html
    assert not [link for link in page.links if link.startswith(RUNS)]
    assert member("operator", "others").open(url).status == 404


def test_invalid_nonexistent_and_ambiguous_times(console, world):
    url = f"{JOBS}{world.job(cron='30 2 * * *', timezone='Europe/Berlin').pk}/explain/"
    assert "Give a time" in console.open(url).text
    assert "Give a date and a time" in console.open(url, at="noon").errors["at"][0]
    assert "happens twice" in console.open(url, at="2027-10-31T02:30").errors["at"][0]
    assert "2027-03-28 02:30:00 Not scheduled" in console.open(url, at="2027-03-28T02:30").text
    second_pass = console.open(url, at="2027-10-31T01:30:00Z")
    assert second_pass.fields["at"] == "2027-10-31T02:30:00+01:00"


def test_the_form_suggests_the_latest_fire_time_in_the_jobs_zone(console, world):
    url = f"{JOBS}{world.job(10, timezone='Asia/Tokyo').pk}/"
    assert console.open(url).fields["at"] == "2027-01-01T09:00:00"
    world.go(15).schedule()
    assert console.open(url).fields["at"] == "2027-01-01T09:00:10"


def test_the_suggested_time_is_accepted_in_a_repeated_hour(console, world):
    world.now = datetime(2027, 10, 31, 1, 29, tzinfo=UTC)
    url = f"{JOBS}{world.job(cron='* * * * *', timezone='Europe/Berlin').pk}/"
    world.now += timedelta(minutes=1)
    world.schedule().work()
    assert "02:30:00 CET Succeeded" in console.open(f"{url}explain/", at=console.open(url).fields["at"]).text
