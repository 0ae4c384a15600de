"""What a command does about its settings and its SQLite database before it begins."""

import sqlite3
from contextlib import closing
from importlib import metadata

import pytest

from tests.support.deployment import refusal


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TICKBOOK_LEASE_SECONDS", "2"),
        ("TICKBOOK_HTTP_ALLOW", "10.0.0.0/33"),
        ("DATABASE_URL", "nonsense"),
        ("TICKBOOK_ENV_FILE", "missing.env"),
    ],
)
def test_a_bad_setting_gives_a_one_line_error(fresh_install, name, value):
    assert name in refusal(fresh_install.run("up", env={name: value}, check=False))
    assert not list(fresh_install.folder.iterdir())


@pytest.mark.parametrize("asked", [["--version"], ["version"], ["run_worker", "--version"]])
def test_the_version_is_tickbooks(fresh_install, asked):
    assert fresh_install.run(*asked).stdout == f"{metadata.version('tickbook')}\n"


def test_the_env_file_is_read_and_the_environment_wins(fresh_install):
    (fresh_install.folder / ".env").write_text("TICKBOOK_LEASE_SECONDS=7\nTICKBOOK_TICK_SECONDS=60\n")
    shown = fresh_install.run("diffsettings", env={"TICKBOOK_TICK_SECONDS": "5"}).stdout
    assert "TICKBOOK_LEASE_SECONDS = 7.0" in shown
    assert "TICKBOOK_TICK_SECONDS = 5.0" in shown


@pytest.mark.parametrize(
    "command",
    ["run_scheduler", "run_worker --once", "createsuperuser", "dbshell", "showmigrations", "migrate --check"],
)
def test_other_commands_create_nothing_and_name_the_path(fresh_install, command):
    line = refusal(fresh_install.run(*command.split(), check=False))
    assert str(fresh_install.folder / ".tickbook" / "tickbook.sqlite3") in line
    assert not list(fresh_install.folder.iterdir())


def test_gunicorn_creates_nothing_and_names_the_path(fresh_install):
    web = fresh_install.gunicorn()
    assert web.wait() != 0
    assert str(fresh_install.folder / ".tickbook" / "tickbook.sqlite3") in web.log
    assert "Traceback" not in web.log
    assert not list(fresh_install.folder.iterdir())


def test_a_loop_refuses_a_database_without_its_schema(fresh_install):
    (fresh_install.folder / "empty.db").touch()
    done = fresh_install.run("run_worker", env={"DATABASE_URL": "sqlite:///empty.db"}, check=False)
    assert "lacks migrations" in refusal(done)


def test_two_first_migrations_make_one_private_database_in_wal_mode(fresh_install):
    both = [fresh_install.start("migrate") for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    folder = fresh_install.folder / ".tickbook"
    modes = {path.name: path.stat().st_mode & 0o777 for path in [folder, *folder.iterdir()]}
    files = ("secret_key", "encryption_keys", "tickbook.sqlite3")
    assert modes == {".tickbook": 0o700, **dict.fromkeys(files, 0o600)}
    with closing(sqlite3.connect(folder / "tickbook.sqlite3")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_a_data_folder_that_cannot_be_made_gives_a_one_line_error(fresh_install):
    (fresh_install.folder / ".tickbook").touch()
    assert "Cannot create" in refusal(fresh_install.run("migrate", check=False))


def test_the_loops_load_neither_the_urls_nor_the_admin_pages(deployment):
    for loop in ("run_scheduler", "run_worker"):
        imports = deployment.run(loop, "--once", env={"PYTHONVERBOSE": "1"}).stderr
        assert "import 'scheduler_project.settings'" in imports
        assert "import 'scheduler_project.urls'" not in imports
        assert "import 'django.contrib.auth.admin'" not in imports
