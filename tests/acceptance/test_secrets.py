"""Keys and secrets with real processes."""

import pytest

from runs.models import Attempt
from tests.integration.secrets.store import NEW, OLD, put
from tests.support.deployment import get, refusal
from tests.support.fleet import enqueue

LOCKED = "cannot open 1 of the stored secrets"
SAVE = "from tests.integration.secrets.store import put; put('A', 'hunter2')"


@pytest.mark.both_databases
def test_a_worker_fills_in_with_the_key_and_says_so_without_it(deployment, settings, tmp_path):
    settings.TICKBOOK_ENCRYPTION_KEYS = [OLD]
    put("A", "hunter2")
    target = {"type": "command", "command": 'echo "$A" | tee got', "env": {"A": "{{secret.A}}"}}
    enqueue(target | {"cwd": str(tmp_path)}, max_attempts=1)
    stranger = deployment.run("run_worker", "--once", env={"TICKBOOK_ENCRYPTION_KEYS": NEW})
    assert LOCKED in stranger.stderr
    assert Attempt.objects.get().error.startswith("The secret A cannot be opened")

    run = enqueue(target | {"cwd": str(tmp_path)})
    done = deployment.run("run_worker", "--once", env={"TICKBOOK_ENCRYPTION_KEYS": f"{NEW},{OLD}"})
    assert LOCKED not in done.stderr
    assert (tmp_path / "got").read_text() == "hunter2\n"
    assert Attempt.objects.get(run_id=run.pk).output == "***\n"


def test_the_web_part_starts_without_the_key_and_says_so(deployment, settings):
    settings.TICKBOOK_ENCRYPTION_KEYS = [OLD]
    put("A", "hunter2")
    web = deployment.gunicorn(env={"TICKBOOK_ENCRYPTION_KEYS": NEW})
    assert get(f"{web.url}/healthz")[0] == 200
    assert LOCKED in web.log


def test_migrate_makes_one_key_and_never_hides_its_loss(newcomer):
    file = newcomer.folder / ".tickbook" / "encryption_keys"
    assert "TICKBOOK_ENCRYPTION_KEYS" not in newcomer.run("migrate").stderr
    key = file.read_text().strip()
    newcomer.run("shell", "-c", SAVE)
    file.unlink()
    assert f"restore {file}" in newcomer.run("migrate").stderr
    assert not file.exists()
    assert "Every secret" in newcomer.run("reencrypt_secrets", env={"TICKBOOK_ENCRYPTION_KEYS": key}).stdout


@pytest.mark.postgres
def test_a_key_for_one_machine_alone_is_announced(deployment, tmp_path):
    done = deployment.run("migrate", env={"TICKBOOK_DATA_DIR": tmp_path, "TICKBOOK_ENCRYPTION_KEYS": None})
    assert "With more than one machine" in done.stderr
    assert (tmp_path / "encryption_keys").read_text().strip() not in done.stderr


def test_a_key_is_made_with_no_database_and_a_weak_one_is_refused_unquoted(newcomer):
    key = newcomer.run("create_encryption_key").stdout.strip()
    why = refusal(newcomer.run("migrate", env={"TICKBOOK_ENCRYPTION_KEYS": f"{key},hunter2"}, check=False))
    assert "TICKBOOK_ENCRYPTION_KEYS: key 2 has fewer than" in why
    assert "hunter2" not in why
    assert list(newcomer.folder.iterdir()) == []
