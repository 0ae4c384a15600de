def test_each_request_makes_a_manual_run(api, world):
    job = api.job()
    run = api.post(f"jobs/{job['id']}/run/", status=201)
    assert (run["trigger"], run["status"], run["target"]) == ("manual", "waiting", job["target"])
    assert run == api.get(f"runs/{run['id']}/")
    dated = api.post(f"jobs/{job['id']}/run/", {"scheduled_for": "2026-12-31T23:00:00Z"}, 201)
    assert (dated["scheduled_for"], dated["due_at"]) == ("2026-12-31T23:00:00Z", "2027-01-01T00:00:00Z")
    assert sorted(world.claim()) == [run["id"], dated["id"]]
    assert api.actions(job) == ["created", "run_now", "run_now"]


def test_an_idempotency_key_gives_the_first_run_again(api, world, stores_nothing):
    job, other = api.job(), api.job()

    def run(job, key):
        answer = api.post(f"jobs/{job['id']}/run/", status=201, **{"Idempotency-Key": key})
        return answer["id"], api.last.get("Idempotent-Replayed")

    first, replayed = run(job, "one")
    assert replayed is None
    world.go(5)
    with stores_nothing():
        assert run(job, "one") == (first, "true")
    assert len({first, run(job, "two")[0], run(other, "one")[0]}) == 3


def test_invalid_input_creates_no_run(api, stores_nothing):
    url = f"jobs/{api.job()['id']}/run/"
    with stores_nothing():
        assert list(api.post(url, {"scheduled_for": "0001-01-01T00:00:00Z"}, 400)) == ["scheduled_for"]
        assert list(api.post(url, status=400, **{"Idempotency-Key": "k" * 1001})) == ["Idempotency-Key"]
