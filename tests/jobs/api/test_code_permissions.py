"""Who may choose what code runs on the workers, through each route."""

import pytest

from tests.support.api_client import Api, create_token, definition
from tests.support.stepping import TARGET

COMMAND = {"type": "command", "command": "true"}
TASK = {"type": "python", "task": "tests.sample_tasks.noop"}
CODE = pytest.mark.parametrize("target", [COMMAND, TASK], ids=["command", "python"])


@pytest.fixture
def developer(member):
    return member("dev", "sales", "developer")


@CODE
def test_an_operator_cannot_create_a_job_that_runs_code(api, stores_nothing, target):
    plain, job = api.job(key="plain"), definition(target=target)
    with stores_nothing():
        assert list(api.post("jobs/", job, 403)) == ["target"]
        api.put("jobs/by-key/new/", job, 403)
        api.put("jobs/by-key/plain/", job, 403)
        api.patch(f"jobs/{plain['id']}/", {"target": target}, 403)
        assert list(api.post("jobs/bulk/", [definition(), job], 403)) == ["1"]
        api.post("jobs/bulk/", [job | {"key": "plain"}], 403)


@pytest.mark.parametrize(
    ("target", "changes"),
    [
        *(
            (COMMAND, {"target": COMMAND | more})
            for more in [{"env": {"A": "b"}}, {"stdin": "x"}, {"cwd": "/"}]
        ),
        *((TASK, {"target": TASK | more}) for more in [{"args": [1]}, {"kwargs": {"a": 1}}]),
        *((code, change) for code in (COMMAND, TASK) for change in [{"queue": "other"}, {"target": TARGET}]),
    ],
)
def test_an_operator_cannot_change_the_target_or_queue_of_a_job_that_runs_code(
    api, developer, stores_nothing, target, changes
):
    job = developer.job(key="k", target=target)
    changed = definition(key="k", target=target) | changes
    with stores_nothing():
        assert api.patch(f"jobs/{job['id']}/", changes, 403).keys() == changes.keys()
        api.put("jobs/by-key/k/", changed, 403)
        api.post("jobs/bulk/", [changed], 403)
    developer.patch(f"jobs/{job['id']}/", changes)


@CODE
def test_an_operator_can_reschedule_a_job_that_runs_code_but_not_reactivate_it(api, developer, target):
    url = f"jobs/{developer.job(key='k', target=target)['id']}/"
    api.patch(url, {"cron": "@daily"})
    api.put("jobs/by-key/k/", definition(target=target))
    api.post(f"{url}run/", status=201)
    for action in ("pause", "resume", "cancel"):
        api.post(f"{url}{action}/")
    api.put("jobs/by-key/k/", definition(target=target), 403)
    assert developer.put("jobs/by-key/k/", definition(target=target))["status"] == "active"


@pytest.mark.parametrize(
    ("allowed", "status"),
    [
        ({"sales": ["tests.sample_tasks.noop"]}, 201),
        ({"sales": ["tests.sample_tasks.*"]}, 201),
        ({"sales": ["tests.*"]}, 201),
        ({"sales": ["tests.sample_tasks.no", "tests.sample.*", "tests.sample_tasks"]}, 403),
        ({"finance": ["tests.*"]}, 403),
    ],
)
def test_the_team_tasks_setting_allows_tasks_for_a_team(api, settings, allowed, status):
    settings.TICKBOOK_TEAM_TASKS = allowed
    api.post("jobs/", definition(target=TASK), status)
    api.post("jobs/", definition(target=COMMAND), 403)


def test_a_team_task_is_allowed_only_for_operators_in_the_jobs_team(world, member, settings):
    settings.TICKBOOK_TEAM_TASKS = {"sales": [TASK["task"]]}
    both = Api(create_token("both", "--team", "sales", "--team", "finance", "--role", "operator"))
    refusal = both.post("jobs/", definition(team="finance", target=TASK), 403)
    assert "TICKBOOK_TEAM_TASKS" in refusal["target"][0]
    url = f"jobs/{both.job(team='sales', target=TASK)['id']}/"
    both.patch(url, {"target": TASK | {"args": [1]}, "queue": "other"})
    both.patch(url, {"target": TASK | {"task": "tests.sample_tasks.other"}}, 403)
    member("vi", "sales", "viewer").post("jobs/", definition(target=TASK), 403)


def test_a_pattern_does_not_allow_tasks_that_its_module_imports(
    api, developer, settings, tmp_path, monkeypatch
):
    (tmp_path / "importing_tasks.py").write_text("from tests.sample_tasks import noop\n")
    monkeypatch.syspath_prepend(tmp_path)
    settings.TICKBOOK_TASK_MODULES = ["tests.sample_tasks", "importing_tasks"]
    settings.TICKBOOK_TEAM_TASKS = {"sales": ["importing_tasks.*"]}
    job = definition(target=TASK | {"task": "importing_tasks.noop"})
    api.post("jobs/", job, 403)
    developer.post("jobs/", job, 201)
