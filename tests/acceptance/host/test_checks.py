"""System checks name what a host project's settings lack."""

import re

import pytest

FAULTY = """
USE_TZ = False
TICKBOOK_TASK_MODULES = "shop.older_tasks"
TICKBOOK_LEASE_SECONDS = "30"
INSTALLED_APPS.remove("drf_spectacular_sidecar")
TEMPLATES[0]["APP_DIRS"] = False
DATABASES["default"]["OPTIONS"] = {}
TASKS["default"]["OPTIONS"] = {"max_attempts": 0, "retries": 3}
"""
ELSEWHERE = """
class Replica:
    def db_for_read(self, model, **hints):
        return "replica"

DATABASES["replica"] = dict(DATABASES["default"])
DATABASES["default"]["TIME_ZONE"] = TIME_ZONE
DATABASE_ROUTERS = [Replica()]
"""
PLAIN_USERS = """
INSTALLED_APPS.append("plain")
AUTH_USER_MODEL = "plain.Person"
"""
PERSON = """
from django.contrib.auth.models import AbstractBaseUser
from django.db import models

class Person(AbstractBaseUser):
    name = models.TextField(unique=True)
    USERNAME_FIELD = "name"
"""

pytestmark = pytest.mark.sqlite


def complaints(project, changes):
    name = f"changed_{len(project.processes)}"
    (project.folder / f"{name}.py").write_text(f"from project.settings import *\n{changes}")
    return project.output_of("check", f"--settings={name}", status=1)


def ids(text):
    return set(re.findall(r"\(tickbook\.(\w+)\)", text))


def test_each_missing_setting_is_named(project):
    text = complaints(project, FAULTY)
    assert ids(text) == {"E001", "E002", "E003", "E006", "E009", "E010", "W001"}
    for words in (
        "Add 'drf_spectacular_sidecar' to INSTALLED_APPS",
        "TICKBOOK_TASK_MODULES must be a list",
        "TICKBOOK_LEASE_SECONDS must be a number",
        "TASKS['default']['OPTIONS'], max_attempts: ",
        "retries: Unknown option. There are: team, max_attempts",
    ):
        assert words in text


def test_the_tables_must_be_in_the_default_database_and_in_utc(project):
    assert ids(complaints(project, ELSEWHERE)) == {"E007", "E008"}


def test_another_database_is_refused(project):
    assert ids(complaints(project, "DATABASES = {}")) == {"E005"}


def test_users_need_groups_and_permissions(project):
    (project.folder / "plain").mkdir()
    (project.folder / "plain" / "models.py").write_text(PERSON)
    assert "to have groups, user_permissions, is_superuser" in complaints(project, PLAIN_USERS)


def test_a_missing_app_that_prevents_start_up_is_named(project):
    assert "'jobs' needs 'runs' in INSTALLED_APPS" in complaints(project, "INSTALLED_APPS.remove('runs')")


def test_a_loop_does_not_start_on_settings_that_would_give_wrong_times(project):
    project.output_of("makemigrations", "shop")
    project.output_of("migrate")
    (project.folder / "naive.py").write_text("from project.settings import *\nUSE_TZ = False")
    assert ids(project.output_of("run_scheduler", "--settings=naive", status=1)) == {"E002"}


def test_a_deployment_check_asks_for_a_limit_on_failed_logins(project):
    assert ids(project.output_of("check", "--deploy")) == {"W003"}
