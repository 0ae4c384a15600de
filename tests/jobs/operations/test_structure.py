"""Rules about the code itself: who writes a job's status, and that import order does not matter."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def status_writes(source, *, any_object=False):
    """Return the lines that assign a job's status, as an attribute, a column of a row or a keyword."""

    def is_write(node):
        match node:
            case ast.Attribute(attr="status", ctx=ast.Store()):
                return any_object or "job" in ast.unparse(node.value).lower()
            case ast.Assign(targets=[ast.Subscript(slice=ast.Constant("status"))]):
                return "JobStatus" in ast.unparse(node.value)
            case ast.Dict():
                pairs = zip(node.keys, node.values, strict=True)
                values = [value for key, value in pairs if getattr(key, "value", None) == "status"]
                return any(ast.unparse(value).startswith("JobStatus.") for value in values)
            case ast.Call() if any(keyword.arg == "status" for keyword in node.keywords):
                called = ast.unparse(node.func)
                return called == "Job" or (called.endswith(("update", "create")) and "job" in called.lower())
        return False

    return [node.lineno for node in ast.walk(ast.parse(source)) if is_write(node)]


def test_only_the_status_module_assigns_a_jobs_status():
    found = {}
    for path in [*ROOT.glob("jobs/**/*.py"), *ROOT.glob("scheduler_project/**/*.py")]:
        name = path.relative_to(ROOT).as_posix()
        changes_jobs = name.startswith(("jobs/operations/", "jobs/scheduler/"))
        if lines := status_writes(path.read_text(encoding="utf-8"), any_object=changes_jobs):
            found[name] = lines
    assert list(found) == ["jobs/operations/status_changes.py"], found


@pytest.mark.parametrize(
    "source",
    [
        "job.status, job.next_run_at = 'paused', None",
        "row['status'] = JobStatus.PAUSED",
        "bulk.update(Job, [{'id': 1, 'status': JobStatus.ACTIVE if due else JobStatus.COMPLETED}])",
        "Job.objects.filter(pk=1).update(status='paused')",
        "Job(status='paused')",
    ],
)
def test_the_check_sees_each_way_to_write_a_status(source):
    assert status_writes(source) == [1]


IMPORT_EACH_FIRST = """
import importlib, pkgutil, sys
import django
django.setup()
packages = ("jobs.operations", "jobs.scheduler")
paths = {package: importlib.import_module(package).__path__ for package in packages}
for package in packages:
    for module in pkgutil.iter_modules(paths[package], package + "."):
        for name in [name for name in sys.modules if name.startswith(packages)]:
            del sys.modules[name]
        for name in ("operations", "scheduler"):
            vars(sys.modules["jobs"]).pop(name, None)
        importlib.import_module(module.name)
"""


def test_any_module_of_operations_and_scheduler_can_be_imported_first():
    """Each package imports modules of the other, and importing one runs `jobs/operations/__init__.py`."""
    result = subprocess.run(
        [sys.executable, "-c", IMPORT_EACH_FIRST], cwd=ROOT, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
