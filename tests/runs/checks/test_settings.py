"""In a host project the settings are Python values, which only this check validates."""

import math

import pytest

from jobs.people import team_tasks
from runs.checks.settings import check_settings


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("LEASE_SECONDS", 2, "a number from 3 to 86,400"),
        ("TICK_SECONDS", True, "a number from 0"),
        ("RETENTION_DAYS", math.inf, "a number from 0 to 36,500"),
        ("RETENTION_DAYS", None, "a number from 0 to 36,500"),
        ("TASK_MODULES", [math], "a list of strings"),
        ("HTTP_ALLOW", ["localhost"], "networks such as"),
        ("HTTP_ALLOW", ["10.1.2.3/8"], "has host bits set"),
        ("TEAM_TASKS", {"sales": "shop.tasks.send"}, "a list of strings for each team"),
        ("TEAM_TASKS", ["shop.tasks.send"], "a dict"),
        ("ENCRYPTION_KEYS", ["hunter2"], "key 1 has fewer than 32"),
        ("ENCRYPTION_KEYS", [None], "a list of strings"),
        ("URL", None, "a string"),
    ],
)
def test_a_wrong_value_is_named(settings, name, value, expected):
    setattr(settings, f"TICKBOOK_{name}", value)
    (error,) = check_settings()
    assert (error.id, error.msg.startswith(f"TICKBOOK_{name}")) == ("tickbook.E009", True)
    assert expected in error.msg
    assert "hunter2" not in error.msg


def test_valid_values_pass(settings):
    settings.TICKBOOK_HTTP_ALLOW = ("10.0.0.0/8", "127.0.0.1", "fd00::/8")
    settings.TICKBOOK_TEAM_TASKS = {"sales": ["shop.tasks.*"], "finance": ()}
    settings.TICKBOOK_RETENTION_DAYS = 0.5
    assert check_settings() == []


def test_a_string_in_place_of_a_teams_list_does_not_allow_a_substring(settings):
    settings.TICKBOOK_TEAM_TASKS = {"sales": "shop.tasks.refund_report"}  # A web server runs no checks.
    assert not team_tasks.is_allowed("sales", "shop.tasks.refund")
