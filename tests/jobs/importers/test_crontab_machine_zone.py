from importlib.resources import files

import pytest

from jobs.importers.crontab import options
from jobs.models import Job

ZONES = files("tzdata") / "zoneinfo"


@pytest.fixture
def etc(tmp_path, monkeypatch):
    monkeypatch.setattr(options, "LOCALTIME", tmp_path / "localtime")
    monkeypatch.setattr(options, "TIMEZONE", tmp_path / "timezone")
    monkeypatch.setattr(options, "original_tz", lambda: None)
    return tmp_path


def test_the_zone_is_the_one_that_localtime_links_to(etc):
    assert options.machine_zone() == "UTC"
    (etc / "timezone").write_text("Asia/Tokyo\n")
    (etc / "localtime").symlink_to(str(ZONES / "Europe/Berlin"))
    assert options.machine_zone() == "Europe/Berlin"


def test_a_copied_localtime_needs_a_name_that_agrees_with_it(etc):
    (etc / "localtime").write_bytes((ZONES / "Europe/Berlin").read_bytes())
    (etc / "timezone").write_text("Etc/UTC\n")
    assert options.machine_zone() is None
    (etc / "timezone").write_text("Europe/Berlin\n")
    assert options.machine_zone() == "Europe/Berlin"


def test_a_zone_with_no_name_is_not_guessed(shell, monkeypatch):
    monkeypatch.setattr("jobs.importers.crontab.options.machine_zone", lambda: None)
    assert "--timezone" in shell.crontab("@daily x\n", fails=True)


def test_the_first_import_uses_tz_although_django_overwrites_it(deployment):
    for zone in ("Europe/Berlin", "Asia/Tokyo"):
        deployment.run("import_crontab", "-", "--set=web1", input="@daily x\n", env={"TZ": zone})
        assert Job.objects.get().timezone == "Europe/Berlin"
