import io
from itertools import pairwise

import pytest
from django.contrib.auth.models import Group
from django.core.management import CommandError, call_command

from runs.errors import Conflict
from runs.models import Secret
from runs.secrets import keyring, operations
from runs.targets.placeholders import UnusableSecret
from tests.support.secret_store import NEW, OLD, put, value_of

pytestmark = pytest.mark.django_db


def manage(*args):
    out = io.StringIO()
    call_command(*args, stdout=out)
    return out.getvalue()


def test_the_same_value_is_never_stored_the_same_way():
    first, second = put("A", "hunter2"), put("A", "hunter2")
    assert first.sealed != second.sealed
    assert "hunter2" not in str(list(Secret.objects.values()))
    assert value_of(second) == "hunter2"


@pytest.mark.parametrize("change", ["name", "team", "sealed"])
def test_a_row_that_was_moved_or_damaged_cannot_be_decrypted(change):
    secret = put("A", "hunter2")
    setattr(secret, change, {"name": "B", "team": Group.objects.create(name="ops"), "sealed": "é"}[change])
    secret.save()
    with pytest.raises(UnusableSecret, match="damaged, or was moved"):
        value_of(secret)


def test_the_stored_format_stays_readable():
    sealed = "v1.Eu7dr8bZs1RF0BGYS3JNA01r++oBf1Sd+xcE0yMKbuA+Qps="
    assert keyring.current().decrypt(1, "A", "4ff83049400b4fa5", sealed) == "hunter2"


def test_each_step_of_a_rotation_reads_what_its_neighbours_write(settings):
    untouched = put("UNTOUCHED", "hunter2")
    steps = [[OLD], [OLD, NEW], [NEW, OLD]]
    for earlier, later in pairwise(steps):
        for writer, reader in ((earlier, later), (later, earlier)):
            settings.TICKBOOK_ENCRYPTION_KEYS = writer
            secret = put("A", "value")
            settings.TICKBOOK_ENCRYPTION_KEYS = reader
            assert value_of(secret) == "value"
    settings.TICKBOOK_ENCRYPTION_KEYS = [NEW, OLD]
    assert "re-encrypted: 1." in manage("reencrypt_secrets")
    assert "re-encrypted: 0." in manage("reencrypt_secrets")
    settings.TICKBOOK_ENCRYPTION_KEYS = [NEW]
    assert value_of(untouched) == "hunter2"


def test_a_rotation_does_not_undo_a_value_saved_meanwhile(settings, monkeypatch):
    secret = put("A", "before")
    settings.TICKBOOK_ENCRYPTION_KEYS = [NEW, OLD]

    def decrypt_and_be_overtaken(*row):
        put("A", "after")
        return "before"

    with monkeypatch.context() as racing:
        racing.setattr(keyring.Keyring, "decrypt", decrypt_and_be_overtaken)
        operations.reencrypt()
    assert value_of(secret) == "after"


def test_a_server_with_the_wrong_key_saves_nothing_until_the_locked_secrets_are_deleted(settings):
    put("A", "hunter2")
    settings.TICKBOOK_ENCRYPTION_KEYS = [manage("create_encryption_key").strip()]
    for name in ("A", "B"):
        with pytest.raises(Conflict, match="decrypts none of the stored secrets"):
            put(name, "other")
    with pytest.raises(CommandError, match="1 of the secrets cannot be decrypted"):
        manage("reencrypt_secrets")
    assert "Deleted: A, of the team 'default'." in manage("reencrypt_secrets", "--delete-locked")
    assert value_of(put("A", "again")) == "again"


@pytest.mark.parametrize(
    ("keys", "why"), [([], "is not set"), (None, "is not set"), (["short"], "fewer than")]
)
def test_a_project_without_a_valid_key_is_told_so_and_loses_nothing(settings, keys, why):
    secret = put("A", "hunter2")
    settings.TICKBOOK_ENCRYPTION_KEYS = keys
    with pytest.raises(Conflict, match=f"TICKBOOK_ENCRYPTION_KEYS.*{why}"):
        put("B", "other")
    with pytest.raises(UnusableSecret, match=f"secret A .*TICKBOOK_ENCRYPTION_KEYS.*{why}"):
        value_of(secret)
    with pytest.raises(CommandError, match=why):
        manage("reencrypt_secrets", "--delete-locked")
    settings.TICKBOOK_ENCRYPTION_KEYS = f"{NEW},{OLD}"
    assert value_of(secret) == "hunter2"
