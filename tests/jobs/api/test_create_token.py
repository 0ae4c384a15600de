from datetime import UTC, datetime, timedelta

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.core.management import CommandError

from jobs.people.roles import ROLES
from runs.models.token import Token
from tests.support.api_client import Api, create_token

pytestmark = pytest.mark.django_db

OPERATOR = "ada --team sales --role operator"


@pytest.mark.parametrize("role", ROLES)
def test_create_token_creates_the_account_and_team_and_stores_only_a_hash(role):
    token = create_token("ada", "--team", "sales", "--role", role)
    user = User.objects.get()
    assert (user.is_staff, user.is_superuser, user.has_usable_password()) == (True, False, False)
    assert (user.groups.get().name, user.get_all_permissions()) == ("sales", ROLES[role])
    (stored,) = Token.objects.values()
    assert stored["expires_at"] is None
    assert token not in str(stored)


def test_an_account_may_have_many_tokens():
    tokens = {create_token(*args.split()) for args in (OPERATOR, OPERATOR, "ada")}
    assert [Api(token).job()["team"] for token in tokens] == ["sales"] * 3


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (OPERATOR, "ada --team sales --role developer"),
        (OPERATOR, "ada --team sales --role viewer"),
        (OPERATOR, "ada --team finance --role operator"),
        (OPERATOR, "ada --superuser"),
        ("ada --superuser", OPERATOR),
        (OPERATOR, "ada --role metrics"),
        ("ada --role metrics", OPERATOR),
    ],
)
def test_create_token_never_changes_what_earlier_tokens_can_do(first, second):
    def rights():
        user = User.objects.get()
        return user.get_all_permissions(), list(user.groups.all()), Group.objects.count()

    create_token(*first.split())
    before = rights()
    with pytest.raises(CommandError, match="exists with other rights"):
        create_token(*second.split())
    assert (rights(), Token.objects.count()) == (before, 1)


@pytest.mark.parametrize(
    ("when", "expiry"),
    [
        ("90d", timedelta(days=90)),
        ("12h", timedelta(hours=12)),
        ("2999-01-31", datetime(2999, 1, 31, tzinfo=UTC)),
        ("2999-01-31T09:00+02:00", datetime(2999, 1, 31, 7, tzinfo=UTC)),
    ],
)
def test_an_expired_token_is_refused(world, when, expiry):
    api = Api(create_token(*OPERATOR.split(), "--expires", when))
    expiry = world.now + expiry if isinstance(expiry, timedelta) else expiry
    world.now = expiry - timedelta(seconds=1)
    api.get("jobs/")
    world.now = expiry
    assert "expired" in api.get("jobs/", 401)["detail"][0]


def test_the_token_of_an_inactive_account_is_refused():
    api = Api(create_token("ada", "--superuser"))
    User.objects.update(is_active=False)
    assert "inactive" in api.get("jobs/", 401)["detail"][0]
    with pytest.raises(CommandError, match="inactive"):
        create_token("ada")


def test_a_token_for_metrics_needs_no_team_and_has_no_other_right():
    for _ in range(2):
        create_token("prometheus", "--role", "metrics")
    user = User.objects.get()
    assert (user.get_all_permissions(), user.is_staff) == ({"tickbook_runs.view_metrics"}, False)
    assert not Group.objects.exists()


def test_create_token_warns_of_permissions_that_come_with_the_team(capsys):
    Group.objects.create(name="sales").permissions.add(Permission.objects.get(codename="change_queue"))
    create_token(*OPERATOR.split())
    assert "tickbook_runs.change_queue" in capsys.readouterr().err


@pytest.mark.parametrize(
    "args",
    [
        ["ada"],
        ["ada", "--team", "sales"],
        ["ada", "--role", "viewer"],
        ["ada", "--team", "sales", "--role", "boss"],
        ["ada", "--superuser", "--team", "sales", "--role", "viewer"],
        ["ada", "--team", "sales", "--role", "metrics"],
        ["ada", "--superuser", "--token-name", " "],
        *(["ada", "--superuser", "--expires", when] for when in ["", "0d", "90", "2001-01-01", "9999-12-31"]),
        ["a\0", "--superuser"],
        ["ada lovelace", "--superuser"],
        ["ada", "--team", "", "--role", "viewer"],
        ["ada", "--team", "t" * 151, "--role", "viewer"],
    ],
)
def test_invalid_arguments_create_nothing(args):
    with pytest.raises(CommandError):
        create_token(*args)
    assert not User.objects.exists()
    assert not Group.objects.exists()
