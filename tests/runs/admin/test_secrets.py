import pytest
from django.contrib.auth.models import Group

from runs.models import Secret
from tests.support.secret_store import NEW, OLD, put, value_of

SECRETS = "/admin/tickbook_runs/secret/"


@pytest.fixture(autouse=True)
def _one_key(settings):
    settings.TICKBOOK_ENCRYPTION_KEYS = [OLD]


def test_a_secret_is_made_replaced_and_deleted_without_being_shown(member):
    operator = member("operator", "sales")
    refused = operator.submit(f"{SECRETS}add/", name="a b", value="hunter2")
    saved = operator.submit(f"{SECRETS}add/", name="TOKEN", value=" hunter2\r\nmore\r\n")
    again = operator.submit(f"{SECRETS}add/", name="TOKEN", value="hunter2")
    secret = Secret.objects.get(team__name="sales")
    assert list(refused.errors) == list(again.errors) == ["name"]
    assert secret.updated_by in saved.text
    assert value_of(secret) == "hunter2\nmore"
    for page in (refused, saved, again, operator.open(f"{SECRETS}{secret.pk}/")):
        assert "hunter2" not in page.html

    operator.submit(f"{SECRETS}{secret.pk}/", value="other")
    assert value_of(secret) == "other"
    assert "No secrets yet" in operator.submit(f"{SECRETS}{secret.pk}/delete/").text


def test_viewers_and_other_teams_change_nothing(member):
    Group.objects.create(name="sales")
    secret = put("TOKEN", "hunter2", "sales")
    viewer, outsider = member("viewer", "sales"), member("operator", "ops")
    assert (viewer.open(SECRETS).rows, viewer.open(SECRETS).controls) == ([secret.pk], [])
    assert outsider.open(SECRETS).rows == []
    for url in (f"{SECRETS}{secret.pk}/", f"{SECRETS}{secret.pk}/delete/"):
        assert (viewer.post(url, value="x").status, outsider.post(url, value="x").status) == (403, 404)
    assert list(outsider.post(f"{SECRETS}add/", name="B", team="sales", value="x").errors) == ["team"]
    assert value_of(Secret.objects.get()) == "hunter2"


def test_a_secret_whose_key_is_gone_is_marked(console, settings):
    secret = put("TOKEN", "hunter2")
    assert "Locked" not in console.open(SECRETS).text
    settings.TICKBOOK_ENCRYPTION_KEYS = [NEW]
    assert "TOKEN Locked" in console.open(SECRETS).text
    assert "decrypts none" in console.submit(f"{SECRETS}{secret.pk}/", value="x").text
