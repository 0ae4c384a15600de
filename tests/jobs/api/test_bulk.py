from jobs.models import AuditEvent, Job
from tests.support.api_client import definition
from tests.support.stepping import TARGET


def test_bulk_creates_and_replaces_jobs_and_returns_ids_in_order(api):
    old = api.job(key="old")
    items = [definition(depends_on=["new"]), definition(key="old", name="renamed"), definition(key="new")]
    dependent, replaced, new = (api.get(f"jobs/{pk}/") for pk in api.post("jobs/bulk/", items))
    assert (dependent["depends_on"], new["key"]) == ([new["id"]], "new")
    assert (replaced["id"], replaced["name"]) == (old["id"], "renamed")
    assert (api.actions(new), api.actions(old)) == (["created"], ["created", "edited"])
    assert api.post("jobs/bulk/", []) == []


def test_bulk_is_all_or_nothing(api, stores_nothing):
    api.job(key="old")
    valid = [definition(key="old", name="renamed"), definition(key="new")]
    command = definition(target={"type": "command", "command": "true"})
    with stores_nothing():
        assert list(api.post("jobs/bulk/", [*valid, definition(depends_on=["none"])], 400)) == ["2"]
        assert list(api.post("jobs/bulk/", [*valid, "job", None], 400)) == ["2", "3"]
        assert list(api.post("jobs/bulk/", [*valid, command], 403)["2"]) == ["target"]
        for body in (definition(), [definition()] * 5001):
            assert "5,000" in api.post("jobs/bulk/", body, 400)["detail"][0]


def test_bulk_makes_no_query_per_job(api, queries):
    target = {**TARGET, "body": {"text": "x" * 2000}}
    with queries() as seen:
        ids = api.post("jobs/bulk/", [definition(key=f"k{n}", target=target) for n in range(5000)])
    assert sum(not sql.startswith("INSERT") for sql, _ in seen) < 20
    assert len(set(ids)) == Job.objects.count() == AuditEvent.objects.count() == 5000
