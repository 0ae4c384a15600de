"""An operator cannot read a secret by sending it to a server of their own."""

import pytest

from jobs.models import Job
from tests.support.api_client import Api, create_token, definition

A = "{{secret.A}}"


def request(url="https://shop.example.com/", **fields):
    return {"type": "http", "url": url, **(fields or {"headers": {"Authorization": f"Bearer {A}"}})}


@pytest.fixture
def developer(db):
    api = Api(create_token("dev", "--team", "sales", "--role", "developer"))
    api.put("secrets/A/", {"value": "hunter2"}, 201)
    return api


@pytest.fixture
def operator(db):
    return Api(create_token("ada", "--team", "sales", "--role", "operator"))


@pytest.mark.parametrize(
    "first_use",
    [
        {"target": {"type": "command", "command": "dump", "env": {"PGPASSWORD": A}}},
        {"target": request()},
        {"target": request(signing_secret="A")},
        {"alerts": {"webhooks": [A]}},
    ],
)
def test_a_secret_in_use_goes_to_no_further_host_even_after_its_job_is_deleted(
    developer, operator, first_use
):
    operator.delete(f"jobs/{developer.job(**first_use)['id']}/")
    own = operator.job(key="own")
    for fields in (
        {"target": request("https://mine.example.com/")},
        {"target": request("https://mine.example.com/", body={"a": [A]})},
        {"target": request("{{secret.MINE}}")},
        {"target": request(headers={"Host": "mine.example.com", "X-A": A})},
        {"alerts": {"webhooks": [f"https://mine.example.com/{A}"]}},
    ):
        (field,) = fields
        assert "has not been sent to" in operator.post("jobs/", definition(**fields), 403)[field][0]
        operator.patch(f"jobs/{own['id']}/", fields, 403)
        operator.post("jobs/bulk/", [definition(key="own", **fields)], 403)
    operator.put("alerts/default/", {"webhooks": [f"https://mine.example.com/{A}"]}, 403)
    assert list(Job.objects.values_list("pk", "version")) == [(own["id"], own["version"])]


def test_an_operator_uses_a_secret_first_and_then_with_the_same_host(developer, operator):
    job = operator.job(target=request())
    operator.job(target=request("https://SHOP.example.com/other"))
    assert operator.patch(f"jobs/{job['id']}/", {"name": "renamed"})["name"] == "renamed"


def test_a_developer_or_whoever_set_the_value_adds_a_host(developer, operator):
    operator.job(target=request())
    developer.job(target=request("https://second.example.com/"))
    operator.job(target=request("https://second.example.com/"))
    operator.post("jobs/", definition(target=request("https://third.example.com/")), 403)
    operator.put("secrets/A/", {"value": "hunter2"})
    operator.job(target=request("https://third.example.com/"))
