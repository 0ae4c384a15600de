"""Keys and secrets with real processes."""

import pytest

from runs.models import Attempt
from tests.support.deployment import get, refusal
from tests.support.fleet import enqueue
from tests.support.secret_store import NEW, OLD, put

LOCKED = "cannot decrypt 1 of the stored secrets"
SAVE = "from tests.support.secret_store import put; put('A', 'hunter2')"


@pytest.mark.both_databases
def test_a_worker_decrypts_secrets_with_the_key_and_reports_a_missing_key(deployment, settings, tmp_path):
    settings.TICKBOOK_ENCRYPTION_KEYS = [OLD]
    put("A", "hunter2")
    target = {"type": "command", "command": 'echo "$A" | tee got', "env": {"A": "{{secret.A}}"}}
    enqueue(target | {"cwd": str(tmp_path)}, max_attempts=1)
    stranger = deployment.run("run_worker", "--once", env={"TICKBOOK_ENCRYPTION_KEYS": NEW})
    assert LOCKED in stranger.stderr
    assert Attempt.objects.get().error.startswith("The secret A cannot be decrypted")

    run = enqueue(target | {"cwd": str(tmp_path)})
    done = deployment.run("run_worker", "--once", env={"TICKBOOK_ENCRYPTION_KEYS": f"{NEW},{OLD}"})
    assert LOCKED not in done.stderr
    assert (tmp_path / "got").read_text() == "hunter2\n"
    assert Attempt.objects.get(run_id=run.pk).output == "***\n"


def test_the_web_server_starts_without_the_key_and_says_so(deployment, settings):
    settings.TICKBOOK_ENCRYPTION_KEYS = [OLD]
    put("A", "hunter2")
    web = deployment.gunicorn(env={"TICKBOOK_ENCRYPTION_KEYS": NEW})
    assert get(f"{web.url}/healthz")[0] == 200
    assert LOCKED in web.log


def test_migrate_makes_one_key_and_never_hides_its_loss(fresh_install):
    file = fresh_install.folder / ".tickbook" / "encryption_keys"
    assert "TICKBOOK_ENCRYPTION_KEYS" not in fresh_install.run("migrate").stderr
    key = file.read_text().strip()
    fresh_install.run("shell", "-c", SAVE)
    file.unlink()
    assert f"restore {file}" in fresh_install.run("migrate").stderr
    assert not file.exists()
    assert (
        "Every secret" in fresh_install.run("reencrypt_secrets", env={"TICKBOOK_ENCRYPTION_KEYS": key}).stdout
    )


@pytest.mark.postgres
def test_migrate_says_when_it_creates_a_key_that_only_this_machine_has(deployment, tmp_path):
    done = deployment.run("migrate", env={"TICKBOOK_DATA_DIR": tmp_path, "TICKBOOK_ENCRYPTION_KEYS": None})
    assert "With more than one machine" in done.stderr
    assert (tmp_path / "encryption_keys").read_text().strip() not in done.stderr


def test_creating_a_key_needs_no_database_and_a_weak_key_is_refused_without_being_shown(fresh_install):
    key = fresh_install.run("create_encryption_key").stdout.strip()
    why = refusal(
        fresh_install.run("migrate", env={"TICKBOOK_ENCRYPTION_KEYS": f"{key},hunter2"}, check=False)
    )
    assert "TICKBOOK_ENCRYPTION_KEYS: key 2 has fewer than" in why
    assert "hunter2" not in why
    assert list(fresh_install.folder.iterdir()) == []
