import sys
import uuid
from importlib import import_module

import pytest

from runs.targets import task_catalog

DECLARATION = "from tests.sample_tasks import task\n@task\ndef go(): pass\n"


@pytest.fixture
def package(tmp_path, monkeypatch):
    """Return a function that writes an importable package with these modules, and returns its name."""

    def write(**modules):
        folder = tmp_path / f"shop_{uuid.uuid4().hex}"
        folder.mkdir()
        for name, code in {"__init__": "", **modules}.items():
            (folder / f"{name}.py").write_text(code)
        monkeypatch.syspath_prepend(tmp_path)
        return folder.name

    return write


def test_only_declared_tasks_of_a_listed_module_are_allowed():
    assert task_catalog.validation_error("tests.sample_tasks.noop") is None
    assert "@task" in task_catalog.validation_error("tests.sample_tasks.undeclared")
    assert "no task named" in task_catalog.validation_error("tests.sample_tasks.absent")
    assert "TICKBOOK_TASK_MODULES" in task_catalog.validation_error("tests.sample_tasks.os.getpid")


def test_a_module_is_not_imported_until_it_is_listed(package, settings):
    name = package(chores=DECLARATION)
    assert "TICKBOOK_TASK_MODULES" in task_catalog.validation_error(f"{name}.chores.go")
    assert name not in sys.modules
    settings.TICKBOOK_TASK_MODULES = [f"{name}.chores"]
    assert task_catalog.validation_error(f"{name}.chores.go") is None


def test_an_installed_apps_tasks_are_allowed(package, settings):
    name, bare = package(tasks=DECLARATION, chores=DECLARATION), package()
    settings.INSTALLED_APPS = [*settings.INSTALLED_APPS, name, bare]
    assert task_catalog.validation_error(f"{name}.tasks.go") is None
    assert "not allowed" in task_catalog.validation_error(f"{name}.chores.go")
    assert "has no tasks.py" in task_catalog.validation_error(f"{bare}.tasks.go")


def test_a_package_may_re_export_only_its_own_tasks(package, settings):
    name = package(__init__="from .chores import go\nfrom tests.sample_tasks import noop", chores=DECLARATION)
    settings.TICKBOOK_TASK_MODULES = [name]
    assert task_catalog.validation_error(f"{name}.go") is None
    assert "declared in tests.sample_tasks" in task_catalog.validation_error(f"{name}.noop")


@pytest.mark.parametrize("module", ["absent", "broken", "exiting"])
def test_a_listed_module_that_only_workers_can_import_is_accepted(package, settings, caplog, module):
    name = f"{package(broken='import a_missing_library', exiting='raise SystemExit')}.{module}"
    settings.TICKBOOK_TASK_MODULES = [name]
    assert (
        task_catalog.validation_error(f"{name}.one")
        is task_catalog.validation_error(f"{name}.another")
        is None
    )
    assert len(caplog.records) == 1


def test_a_task_object_is_found_where_its_package_re_exports_it(package, settings):
    name = package(__init__="from .chores import go", chores=DECLARATION)
    task = import_module(name).go
    with pytest.raises(task_catalog.NotATask, match=f"{name}.chores is not allowed"):
        task_catalog.import_path(task)
    settings.TICKBOOK_TASK_MODULES = [name]
    assert task_catalog.import_path(task) == f"{name}.go"


def test_a_task_that_another_has_replaced_is_not_found(package, settings):
    name = package(__init__=f"{DECLARATION}first = go\n{DECLARATION}")
    settings.TICKBOOK_TASK_MODULES = [name]
    with pytest.raises(task_catalog.NotATask, match="is another task"):
        task_catalog.import_path(import_module(name).first)
