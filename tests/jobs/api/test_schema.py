import json
import re
import sys

import pytest
import yaml
from jsonschema import Draft202012Validator

from jobs.api.urls import router
from runs import targets
from tests.support.api_client import Api
from tests.support.deployment import get


@pytest.fixture
def document():
    return Api().get("schema/")  # This needs no token and no database.


def operations(document):
    return [
        (path, method.upper(), it) for path, item in document["paths"].items() for method, it in item.items()
    ]


def conforms(document, schema, value):
    Draft202012Validator({**schema, "components": document["components"]}).validate(value)


@pytest.mark.slow
def test_the_spectacular_command_validates_the_document_with_no_warning(fresh_install, document):
    done = fresh_install.run("spectacular", "--validate", "--fail-on-warn", env={"SECRET_KEY": "test"})
    assert done.stderr == ""
    assert yaml.safe_load(done.stdout) | {"servers": [{"url": "/"}]} == document


def test_the_document_is_also_served_as_yaml(client, document):
    assert yaml.safe_load(client.get("/api/v1/schema?format=yaml").content) == document
    assert list(Api().get("schema/?format=xml", 400)) == ["format"]


def test_every_route_is_described_once_and_fully(document):
    described = operations(document)
    routed = [method for url in router.urls for method in url.callback.actions if method != "head"]
    assert len({it["operationId"] for *_, it in described}) == len(described) == len(routed)
    assert {tag for *_, it in described for tag in it["tags"]} == {tag["name"] for tag in document["tags"]}
    for path, method, it in described:
        assert re.fullmatch(r"/api/v1/[a-z{}/-]+/", path)
        assert it["summary"]
        assert {"400", "401", "403", "429"} <= it["responses"].keys()
        if (body := it.get("requestBody", {})).get("required"):
            assert body["content"]["application/json"].get("examples"), (method, path)


def test_each_example_of_a_request_is_accepted_and_answered_as_described(root, document, monkeypatch):
    monkeypatch.setattr(
        "runs.targets.task_catalog.validation_error", lambda task: None
    )  # The example's shop is not installed.
    sent = 0
    for path, method, it in operations(document):
        body = it.get("requestBody", {}).get("content", {}).get("application/json", {})
        for example in body.get("examples", {}).values():
            conforms(document, body["schema"], example["value"])
            url = path.format(id=root.job()["id"], key="reminder-1042", name="SHOP", team="default")
            answer = root.client.generic(method, url, json.dumps(example["value"]), "application/json")
            assert answer.status_code < 300, (method, path, answer.content)
            if content := it["responses"][str(answer.status_code)].get("content"):
                conforms(document, content["application/json"]["schema"], answer.json())
            sent += 1
    assert sent >= 18


def test_the_example_responses_fit_their_schemas(document):
    schemas = document["components"]["schemas"].values()
    shown = [(schema, example) for schema in schemas for example in schema.get("examples", ())]
    for answer in document["components"]["responses"].values():
        shown.append(tuple(answer["content"]["application/json"].values()))
    assert len(shown) >= 14
    for schema, example in shown:
        conforms(document, schema, example)


@pytest.mark.parametrize(
    "minimal",
    [
        {"type": "http", "url": "https://example.com/"},
        {"type": "command", "command": "true"},
        {"type": "python", "task": "shop.tasks.send"},
    ],
    ids=lambda target: target["type"],
)
def test_the_target_schemas_have_the_fields_and_defaults_of_the_validator(document, minimal):
    schemas = document["components"]["schemas"]
    shape = schemas[schemas["TargetRequest"]["discriminator"]["mapping"][minimal["type"]].rpartition("/")[2]]
    defaults = {name: field["default"] for name, field in shape["properties"].items() if "default" in field}
    assert shape["required"] == list(minimal)
    assert minimal | defaults == targets.clean(minimal)
    assert shape["properties"].keys() == targets.clean(minimal).keys()


def test_an_edit_has_no_defaults_for_a_client_to_fill_in(document):
    edit = document["components"]["schemas"]["PatchedJobRequest"]
    assert not [name for name, field in edit["properties"].items() if "default" in field]


HOST = """
from drf_spectacular.openapi import AutoSchema


class Schema(AutoSchema):
    def get_tags(self):
        return ["the host's"]
"""
HOST_SETTINGS = """
from scheduler_project.settings import *

ROOT_URLCONF = "host_urls"
REST_FRAMEWORK = {
    "DEFAULT_SCHEMA_CLASS": "host_schema.Schema",
    "DEFAULT_THROTTLE_CLASSES": ["rest_framework.throttling.UserRateThrottle"],
    "DEFAULT_THROTTLE_RATES": {"user": "0/day"},
    "DEFAULT_VERSIONING_CLASS": "rest_framework.versioning.NamespaceVersioning",
}
SPECTACULAR_SETTINGS = {"TITLE": "Shop", "CAMELIZE_NAMES": True, "SCHEMA_PATH_PREFIX_TRIM": True}
"""
HOST_URLS = """
from django.urls import include, path
from drf_spectacular.views import SpectacularJSONAPIView

urlpatterns = [
    path("shop/", SpectacularJSONAPIView.as_view(versioning_class=None, throttle_classes=[])),
    path("cron/", include("jobs.api.urls")),
]
"""


@pytest.mark.slow
def test_a_host_projects_schema_and_ours_leave_each_other_alone(deployment, document):
    for name, text in {"schema": HOST, "settings": HOST_SETTINGS, "urls": HOST_URLS}.items():
        (deployment.folder / f"host_{name}.py").write_text(text)
    token = deployment.run("create_token", "root", "--superuser").stdout.strip()
    url = deployment.web({"DJANGO_SETTINGS_MODULE": "host_settings"})
    assert json.loads(get(f"{url}/cron/api/v1/schema/")[1]) == document | {"servers": [{"url": "/cron"}]}
    assert 'data-schema="/cron/api/v1/schema/"' in get(f"{url}/cron/api/v1/docs/")[1]
    theirs = json.loads(get(f"{url}/shop/")[1])
    assert (theirs["info"]["title"], len(theirs["paths"])) == ("Shop", 1)
    assert get(f"{url}/cron/api/v1/jobs/", Authorization=f"Bearer {token}")[0] == 200


@pytest.mark.parametrize("command", ["run_scheduler", "run_worker"])
@pytest.mark.slow
def test_schedulers_and_workers_do_not_import_the_api(deployment, command):
    script = (
        "import sys, django; django.setup(); from django.core.management import call_command;"
        f"call_command({command!r}, '--once'); print('modules:', *sys.modules)"
    )
    process = deployment.spawn([sys.executable, "-c", script])
    assert process.wait() == 0
    modules = set(process.log.partition("modules:")[2].split())
    assert "runs.targets" in modules
    machinery = {name for name in modules if name.startswith(("drf_spectacular.", "jobs.api", "runs.api"))}
    # Every process registers the apps and their system checks.
    assert machinery <= {"drf_spectacular.apps", "drf_spectacular.checks", "jobs.api", "jobs.api.checks"}
