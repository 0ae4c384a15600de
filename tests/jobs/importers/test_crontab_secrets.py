import pytest

from jobs.models import Job
from runs.models import Secret
from runs.secrets.decryption import decrypt_for_team
from runs.targets.placeholders import fill_placeholders
from tests.jobs.importers.helpers import database_snapshot
from tests.support.secret_store import OLD


@pytest.fixture(autouse=True)
def _key(settings):
    settings.TICKBOOK_ENCRYPTION_KEYS = [OLD]


def environments():
    """Each job's variables as its worker fills them in."""
    names = set(Secret.objects.values_list("name", flat=True))
    return [
        {
            name: fill_placeholders(text, decrypt_for_team(job.team_id, names))
            for name, text in job.target["env"].items()
        }
        for job in Job.objects.order_by("id")
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [("PGPASSWORD", "example"), ("API_TOKEN", "example"), ("DATABASE_URL", "postgres://app:example@db/shop")],
)
def test_a_credential_becomes_a_secret_of_the_team(shell, name, value):
    output = shell.crontab(f"{name}={value}\nMODE=full\n@daily x\n", "--team=ops")
    assert f"stored as the secret crontab.web1.{name}" in output.out
    assert environments() == [{name: value, "MODE": "full"}]
    assert list(Secret.objects.values_list("team__name", flat=True)) == ["ops"]
    assert "example" not in repr(database_snapshot()) + output.out + output.err


def test_each_value_and_each_set_has_its_own_secret(shell):
    shell.crontab("PGPASSWORD=one\n@daily x\nPGPASSWORD=two\n@daily y\n", set="a@b")
    shell.crontab("PGPASSWORD=three\n@daily x\n", set="a_b")
    shell.crontab("PGPASSWORD=four\n@daily x\n", set="a" * 100)
    assert [env["PGPASSWORD"] for env in environments()] == ["one", "two", "three", "four"]


def test_a_secret_is_written_only_when_its_value_changes(shell):
    shell.crontab("PGPASSWORD=one\n@daily x\n")
    before = list(Secret.objects.values())
    shell.crontab("PGPASSWORD=one\n@daily x\n")
    shell.crontab("PGPASSWORD=two\n@daily x\n", "--dry-run")
    shell.crontab("PGPASSWORD=two\n@daily x\nwrong\n", fails=True)
    assert list(Secret.objects.values()) == before
    shell.crontab("PGPASSWORD=two\n@daily x\n")
    assert environments() == [{"PGPASSWORD": "two"}]


def test_a_setting_without_a_credential_stays_as_written(shell):
    shell.crontab('PGPASSFILE=/etc/pgpass\nTOKEN=""\nUSE_AUTH=true\nPASSWORD={{secret.MINE}}\n@daily x\n')
    assert not Secret.objects.exists()


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_credential_is_rejected_without_an_encryption_key(shell, settings, flags):
    settings.TICKBOOK_ENCRYPTION_KEYS = []
    error = shell.crontab("PGPASSWORD=example\n@daily x\n", *flags, fails=True)
    assert error.startswith("crontab:1: PGPASSWORD: ")
    assert "TICKBOOK_ENCRYPTION_KEYS" in error
    assert not Job.objects.exists()
