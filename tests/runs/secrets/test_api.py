import pytest

from runs.models import Secret
from tests.support.api_client import Api, create_token
from tests.support.secret_store import value_of


@pytest.fixture
def member(db):
    return lambda name, team, role="operator": Api(create_token(name, "--team", team, "--role", role))


def test_a_value_goes_in_and_only_its_name_comes_out(member):
    first, second = member("first", "sales"), member("second", "sales")
    assert first.put("secrets/api.key/", {"value": "one"}, 201)["updated_by"] == "first"
    stored = second.put("secrets/api.key", {"value": " two\n"})
    assert stored == {
        "name": "api.key",
        "team": "sales",
        "updated_by": "second",
        "updated_at": stored["updated_at"],
    }
    assert first.get("secrets/")["results"] == [first.get("secrets/api.key/")] == [stored]
    assert value_of(Secret.objects.get()) == " two\n"
    first.delete("secrets/api.key/")
    first.delete("secrets/api.key/", 404)


def test_teams_and_viewers_are_kept_apart(member):
    sales, ops, viewer = member("a", "sales"), member("b", "ops"), member("c", "sales", "viewer")
    sales.put("secrets/A/", {"value": "of sales"}, 201)
    assert ops.get("secrets/")["results"] == ops.get("secrets/?team=sales")["results"] == []
    for path in ("secrets/A/", "secrets/A/?team=sales"):
        ops.get(path, 404)
        ops.delete(path, 404)
    ops.put("secrets/A/?team=sales", {"value": "x"}, 404)
    ops.put("secrets/A/", {"value": "of ops"}, 201)
    viewer.put("secrets/A/", {"value": "x"}, 403)
    viewer.delete("secrets/A/", 403)
    assert [secret["team"] for secret in viewer.get("secrets/")["results"]] == ["sales"]
    assert value_of(Secret.objects.get(team__name="sales")) == "of sales"

    root = Api(create_token("root", "--superuser"))
    assert len(root.get("secrets/?page_size=1")["results"]) == 1
    assert [secret["team"] for secret in root.get("secrets/?team=ops")["results"]] == ["ops"]
    root.delete("secrets/A/?team=ops")


def test_a_mistake_names_its_field_and_stores_nothing(member):
    api = member("a", "sales")
    for value in ("", " \n", None, 5, ["a"], "a\0", "\ud800", "é" * 16_385):
        assert list(api.put("secrets/A/", {"value": value}, 400)) == ["value"]
    assert list(api.put("secrets/A/", {}, 400)) == ["value"]
    assert "?team=" in api.put("secrets/A/", {"value": "a", "team": "sales"}, 400)["team"][0]
    for name in ("a%20b", "%00", "a" * 101, "-a"):
        assert list(api.put(f"secrets/{name}/", {"value": "a"}, 400)) == ["name"]
        api.delete(f"secrets/{name}/", 404)
    api.put("secrets/A/?team=%00", {"value": "a"}, 404)
    assert not Secret.objects.exists()


def test_without_a_key_the_response_names_the_setting(member, settings):
    settings.TICKBOOK_ENCRYPTION_KEYS = []
    assert (
        "TICKBOOK_ENCRYPTION_KEYS" in member("a", "sales").put("secrets/A/", {"value": "a"}, 409)["detail"][0]
    )
