from tests.support.api_client import Api, create_token, definition
from tests.support.stepping import at

REMINDER = "jobs/by-key/remind:ada@example.com/"


def reminder(seconds):
    return definition(run_at=at(seconds).isoformat())


def test_put_creates_then_replaces_and_a_repeat_changes_nothing(api, stores_nothing):
    job = api.put(REMINDER, definition(priority=7), 201)
    assert api.get(REMINDER) == job
    with stores_nothing():
        assert api.put(REMINDER, definition(priority=7)) == job
    api.post(f"jobs/{job['id']}/pause/")
    replaced = api.put(REMINDER, definition())
    assert (replaced["id"], replaced["priority"], replaced["status"]) == (job["id"], 0, "paused")
    assert api.actions(job) == ["created", "paused", "edited"]


def test_five_puts_give_one_run_at_the_last_time(api, world):
    api.put(REMINDER, reminder(10), 201)
    for seconds in (50, 20, 40, 30):
        api.put(REMINDER, reminder(seconds))
    assert world.go(60).schedule().work() == [30]
    api.delete(REMINDER, 404)


def test_delete_cancels_once_and_put_reactivates(api, world):
    api.delete(REMINDER, 404)
    job = api.put(REMINDER, reminder(10), 201)
    api.delete(REMINDER)
    api.delete(REMINDER, 404)
    assert api.get(REMINDER)["status"] == "cancelled"
    assert world.go(15).schedule().work() == []
    assert api.put(REMINDER, reminder(20))["status"] == "active"
    assert api.actions(job) == ["created", "cancelled", "edited"]


def test_a_member_of_two_teams_must_name_one(world):
    both = Api(create_token("cy", "--team", "sales", "--team", "finance", "--role", "operator"))
    sales = both.put(f"{REMINDER}?team=sales", definition(), 201)
    finance = both.put(REMINDER, definition(team="finance"), 201)
    assert [both.get(f"{REMINDER}?team={team}") for team in ("sales", "finance")] == [sales, finance]
    for errors in (
        both.get(REMINDER, 400),
        both.put(REMINDER, definition(), 400),
        both.delete(REMINDER, 400),
    ):
        assert errors == {"team": ["Name one of your teams: finance, sales."]}
    both.delete(f"{REMINDER}?team=finance")
    assert both.ids("jobs/?status=cancelled") == [finance["id"]]


def test_a_superusers_team_is_default(root):
    assert root.put(REMINDER, definition(), 201)["team"] == "default"
    assert root.get(REMINDER)["team"] == "default"


def test_a_key_may_look_like_a_route(api):
    for key in ("runs", "pause", "7", "report.json"):
        assert api.put(f"jobs/by-key/{key}", definition(), 201)["key"] == key


def test_an_invalid_key_or_team_is_refused(api, stores_nothing):
    with stores_nothing():
        for key in ("a%20b", "a/b", "a%00", "%ff", "k" * 201):
            assert list(api.put(f"jobs/by-key/{key}/", definition(), 400)) == ["key"]
            api.get(f"jobs/by-key/{key}/", 404)
            api.delete(f"jobs/by-key/{key}/", 404)
        assert list(api.put(REMINDER, definition(key="another"), 400)) == ["key"]
        api.put(f"{REMINDER}?team=%00", definition(), 404)
