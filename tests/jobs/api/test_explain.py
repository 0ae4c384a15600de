import pytest
from django.contrib.auth.models import Permission, User


def explain(api, job, at, status=200):
    return api.get(f"jobs/{job['id']}/explain/?at={at}", status)


def test_explain_returns_the_verdict_the_detail_and_the_run(api, world):
    job = api.job(timezone="Europe/Berlin", max_attempts=1)
    assert explain(api, job, "2027-01-01T00:01:00Z")["run"] is None
    world.finish(*world.go(60).schedule().claim(), outcome="failed", error="Disk full", output="printed")
    answer = explain(api, job, "2027-01-01T01:01")
    assert answer == explain(api, job, "2027-01-01T02:01:00%2B02:00")
    assert "“Disk full”" in answer.pop("detail")
    assert answer == {"verdict": "failed", "run": api.get("runs/")["results"][0]}

    User.objects.get().user_permissions.remove(Permission.objects.get(codename="view_run"))
    answer = explain(api, job, "2027-01-01T01:01")
    assert (answer["verdict"], answer["run"]) == ("failed", None)
    assert "Disk full" not in answer["detail"]


@pytest.mark.parametrize(
    ("at", "cause"),
    [
        ("", "Give a value"),
        ("yesterday", "Give a date and a time"),
        ("2027-01-01T02:00:00+02:00", "Percent-encode"),
        ("2027-10-31T02:30", "happens twice"),
        ("0001-01-01T00:00", "years 1970 to 2999"),
        ("9999-12-31T23:59:59-23:00", "years 1970 to 2999"),
    ],
)
def test_a_bad_time_is_refused_with_the_cause(api, at, cause):
    assert cause in explain(api, api.job(timezone="Europe/Berlin"), at, 400)["at"][0]


@pytest.mark.parametrize("at", ["1970-01-01T00:00:00Z", "2999-12-31T23:59:59Z", "2999-03-31T02:30"])
@pytest.mark.parametrize("schedule", [{"cron": "0 0 29 2 *"}, {"every_seconds": 3_000_000_000}])
def test_explain_works_at_the_earliest_and_latest_times(api, schedule, at):
    assert explain(api, api.job(timezone="Europe/Berlin", **schedule), at)["verdict"] == "not_scheduled"


def test_explain_needs_a_time_and_a_job_of_the_callers_team(api, member):
    job = api.job()
    assert list(api.get(f"jobs/{job['id']}/explain", 400)) == ["at"]
    explain(member("outsider", "support", "operator"), job, "2027-01-01T00:01", 404)
    explain(member("reader", "sales", "viewer"), job, "2027-01-01T00:01")
