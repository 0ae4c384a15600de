from django.contrib.auth.models import Group

from runs.admin import limits
from runs.models import LimitKey, TeamQuota
from runs.queue.operations import set_quota
from tests.support.keyed_runs import add_runs
from tests.support.stepping import at

LIMITS = "/admin/tickbook_runs/limitkey/"


def test_the_page_shows_the_viewers_keys_and_quotas_and_which_are_full(console, member, world):
    add_runs("sales", "<b>full</b>", running=2, limited=1200)
    add_runs("sales", "roomy", max_running=5, max_per_second=0.00001, running=1, ready=4)
    add_runs("finance", "ledger", running=1)
    for team, most in (("sales", 3), ("finance", 10)):
        set_quota(world.caller, Group.objects.get(name=team).pk, {"max_running": most})
    page = member("viewer", "sales").open(LIMITS)
    assert "sales Full 3 of 3 4 No limit" in page.text
    assert "<b>full</b> sales Full 2 of 2 1,200 No limit" in page.text
    assert "roomy sales Not full 1 of 5 4 0.00001" in page.text
    assert ("finance" in page.text, "ledger" in page.text, page.controls) == (False, False, ["Filter"])
    page = console.open(LIMITS, team="finance")
    assert ("finance Not full 1 of 10 0" in page.text, "sales" in page.text) == (True, False)


def test_a_rate_that_holds_runs_back_is_shown(console, world):
    (run,) = add_runs("sales", "a", max_running=None, max_per_second=0.1, ready=1)
    LimitKey.objects.create(team_id=run.team_id, key="a", paid_until=at(0), check_at=at(10))
    TeamQuota.objects.create(team_id=run.team_id, max_per_second=5, held_until=at(4))
    for second, held in ((1, 2), (5, 1), (10, 0)):
        world.go(second)
        assert console.open(LIMITS).text.count("At its rate") == held


def test_the_keys_are_paged(console, monkeypatch):
    monkeypatch.setattr(limits, "PAGE_SIZE", 2)
    add_runs("sales", "a", "b&c", "d", limited=1)
    first = console.open(LIMITS)
    second = console.open(LIMITS + first.links[-1])
    assert [usage.key for page in (first, second) for usage in page.response.context["keys"]] == [
        "a",
        "b&c",
        "d",
    ]
    assert "Next" not in second.controls


def test_a_filter_that_no_key_can_match_finds_nothing(console):
    add_runs("sales", "a", limited=1)
    assert "No key with unfinished runs matches." in console.open(LIMITS, key="\0", after="x\n\0").text
