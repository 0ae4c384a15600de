import pytest

UNLIMITED = {"name": "mail", "paused": False, "dedicated": False, "max_running": None, "max_per_second": None}


def test_put_changes_only_the_settings_given(root):
    assert root.get("queues/mail/") == UNLIMITED
    assert root.get("queues/")["results"] == []
    assert root.put("queues/mail/", {"max_running": 2}) == UNLIMITED | {"max_running": 2}
    both = root.put("queues/mail/", {"max_per_second": 0.5})
    assert both == UNLIMITED | {"max_running": 2, "max_per_second": 0.5} == root.get("queues/mail/")
    assert root.get("queues/")["results"] == [both]
    assert root.put("queues/mail/", UNLIMITED) == UNLIMITED


def test_a_paused_queue_holds_its_runs(root, world):
    root.job(queue="mail")
    root.put("queues/mail/", {"paused": True})
    assert world.go(60).schedule().work() == []
    root.put("queues/mail/", {"paused": False})
    assert world.work() == [60]


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("mail", {"max_running": 0}, "max_running"),
        ("mail", {"max_per_second": 10**400}, "max_per_second"),
        ("mail", {"paused": "yes"}, "paused"),
        ("mail", {"held_from": None}, "held_from"),
        ("mail", {"name": "post"}, "name"),
        ("mail", [], "detail"),
        ("a%00b", {}, "name"),
    ],
)
def test_invalid_input_stores_nothing(root, stores_nothing, path, body, field):
    with stores_nothing():
        assert list(root.put(f"queues/{path}/", body, 400)) == [field]


def test_an_invalid_queue_name_answers_404(root):
    root.get("queues/a%00b/", 404)
