import pytest


@pytest.fixture
def job(api):
    return api.job()


@pytest.fixture
def url(job):
    return f"jobs/{job['id']}"


def test_pause_resume_and_cancel_need_no_body_and_can_be_repeated(api, job, url):
    for action, status in (("pause", "paused"), ("resume", "active"), ("cancel", "cancelled")):
        answer = api.post(f"{url}/{action}/")
        assert answer["status"] == status
        assert answer == api.post(f"{url}/{action}/", {}) == api.get(f"{url}/")
    assert api.actions(job) == ["created", "paused", "resumed", "cancelled"]
    for action in ("pause", "resume"):
        assert list(api.post(f"{url}/{action}/", status=409)) == ["status"]


def test_a_pause_with_a_reason_ends_by_itself(api, url, world):
    paused = api.post(f"{url}/pause/", {"reason": "Moving house", "until": "2027-01-01T01:02:30+01:00"})
    assert (paused["pause_reason"], paused["paused_until"]) == ("Moving house", "2027-01-01T00:02:30Z")
    assert world.go(150).schedule().go(180).schedule().work() == [180]
    job = api.get(f"{url}/")
    assert (job["status"], job["pause_reason"], job["paused_until"]) == ("active", None, None)


def test_only_cancel_waiting_touches_waiting_runs(api, url, world):
    world.go(60).schedule()
    api.post(f"{url}/pause/", {"reason": None, "until": None})
    assert len(api.ids(f"{url}/runs/?status=waiting")) == 1
    api.post(f"{url}/pause/", {"cancel_waiting": True})
    (run,) = api.get(f"{url}/runs/")["results"]
    assert (run["status"], run["reason"]) == ("cancelled", "paused")


@pytest.mark.parametrize(("backfill", "ran"), [(False, []), (True, [60, 120])])
def test_resume_runs_the_times_of_the_pause_only_if_asked(api, url, world, backfill, ran):
    world.go(1)
    api.post(f"{url}/pause/")
    world.go(150)
    assert api.post(f"{url}/resume/", {"backfill": backfill})["next_run_at"] == "2027-01-01T00:03:00Z"
    assert world.schedule().work() == ran


@pytest.mark.parametrize(
    ("action", "field", "value"),
    [
        ("pause", "until", "2026-01-01T00:00:00Z"),
        ("pause", "until", "soon"),
        ("pause", "reason", "x" * 2001),
        ("pause", "cancel_waiting", "perhaps"),
        ("pause", "backfill", True),
        ("resume", "backfill", []),
        ("cancel", "reason", "unknown here"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_input_stores_nothing(api, url, stores_nothing, action, field, value):
    with stores_nothing():
        assert list(api.post(f"{url}/{action}/", {field: value}, 400)) == [field]


def test_a_second_pause_shortens_the_first_only_with_replace(api, url):
    api.post(f"{url}/pause/", {"reason": "Broken"})
    timed = {"until": "2027-01-01T01:00:00Z"}
    assert "with no end: “Broken”" in str(api.post(f"{url}/pause/", timed, status=409)["status"])
    assert api.post(f"{url}/pause/", timed | {"replace": True})["paused_until"] == timed["until"]
    assert api.post(f"{url}/pause/", {"replace": True})["paused_until"] is None
