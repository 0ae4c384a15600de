import pytest
from django.contrib.auth.models import Group

from tests.support.api_client import definition


def shown(name, max_running=None, max_per_second=None):
    return {"name": name, "max_running": max_running, "max_per_second": max_per_second}


def test_a_superuser_can_add_a_team(root, api):
    assert "PUT teams/NAME/" in root.post("jobs/", definition(team="R&D lab"), 400)["team"][0]
    assert root.call("PUT", "teams/R%26D%20lab/", status=201) == shown("R&D lab")
    assert root.put("teams/R%26D%20lab", {}) == shown("R&D lab")
    assert root.get("teams/R%26D%20lab/") == shown("R&D lab")
    api.get("teams/R%26D%20lab/", 404)
    assert root.job(team="R&D lab")["team"] == "R&D lab"
    assert root.get("teams/")["results"] == [shown("R&D lab"), shown("sales")]
    assert api.get("teams/")["results"] == [shown("sales")]
    assert api.post("jobs/", definition(team="R&D lab"), 400) == {
        "team": ["You have no team named 'R&D lab'."]
    }


@pytest.mark.parametrize("name", ["%00", "%20padded", "two%0Alines", "x" * 151])
def test_a_name_that_no_team_can_have_is_refused(root, name):
    assert list(root.put(f"teams/{name}/", {}, 400)) == ["name"]
    assert not Group.objects.exists()


@pytest.mark.parametrize(
    "route",
    [
        *(f"{method} jobs/by-key/report" for method in ("GET", "PUT", "DELETE")),
        *(f"{method} secrets/TOKEN" for method in ("GET", "PUT", "DELETE")),
        *("GET alerts/default", "PUT alerts/default", "POST alerts/test"),
    ],
)
def test_another_team_in_the_url_answers_404(api, root, member, route):
    member("other", "finance", "viewer")
    for caller, team in [(api, "finance"), (api, "nowhere"), (api, "%00"), (root, "nowhere")]:
        assert list(caller.call(*f"{route}?team={team}".split(), status=404)) == ["team"]


def test_a_test_alert_needs_a_visible_job_of_the_named_team(api, root, member):
    job = member("other", "finance", "operator").job(alerts={"emails": ["oncall@example.com"]})["id"]
    for pk in (job, job + 1):
        assert api.post("alerts/test/", {"job": pk}, 404) == {"detail": [f"There is no job {pk}."]}
    root.post("alerts/test/?team=sales", {"job": job}, 404)
    assert root.post("alerts/test/?team=finance", {"job": job}, 202) == {"count": 1}
    assert root.post("alerts/test/", {"job": job}, 202) == {"count": 1}


def test_a_put_changes_only_the_limits_that_it_sends(root, api):
    assert root.put("teams/sales/", {"max_running": 5.0}) == shown("sales", 5)
    assert root.put("teams/sales/", {"max_per_second": 0.5}) == shown("sales", 5, 0.5)
    assert root.call("PUT", "teams/sales/", status=200) == shown("sales", 5, 0.5)
    assert root.put("teams/sales/", api.get("teams/sales/")) == shown("sales", 5, 0.5)
    assert root.put("teams/sales/", {"max_running": None}) == shown("sales", None, 0.5)
    assert root.put("teams/new/", {"max_running": 1}, 201) == shown("new", 1)
    api.put("teams/sales/", {"max_per_second": None}, 403)
    assert api.get("teams/")["results"] == [shown("sales", None, 0.5)]


@pytest.mark.parametrize(
    "body",
    [{"max_running": 0}, {"max_running": True}, {"max_per_second": "5"}, {"paused": True}, {"name": "b"}],
)
def test_a_wrong_quota_is_named_and_adds_no_team(root, body):
    assert list(root.put("teams/new/", body, 400)) == list(body)
    assert not Group.objects.exists()
