from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from types import SimpleNamespace

import pytest
from django.contrib.auth.models import User
from django.db import connection

from runs.api.rate_limit import RequestCounter
from runs.models import RequestCount
from tests.support.api_client import Api, create_token, definition
from tests.support.deployment import get

MINUTE = 30_000_000


@pytest.fixture
def limited(settings, monkeypatch):
    settings.TICKBOOK_API_REQUESTS_PER_MINUTE = 7
    clock = SimpleNamespace(second=17.5)
    monkeypatch.setattr("runs.api.rate_limit.time", lambda: MINUTE * 60 + clock.second)
    return clock


def use_up(api):
    for _ in range(7):
        api.get("jobs/")
    api.get("jobs/", 429)


def test_a_token_is_refused_until_the_next_minute(limited, api, stores_nothing):
    use_up(api)
    with stores_nothing():
        assert "TICKBOOK_API_REQUESTS_PER_MINUTE" in api.post("jobs/", definition(), 429)["detail"][0]
    assert api.last["Retry-After"] == "43"
    limited.second += 43
    use_up(api)


def test_each_token_has_its_own_limit_and_an_accounts_logins_share_one(limited, api):
    use_up(api)
    use_up(Api(create_token("ada")))
    first, second = Api(), Api()
    for browser in (first, second):
        browser.client.force_login(User.objects.get(username="ada"))
    use_up(first)
    second.get("jobs/", 429)


def test_zero_is_no_limit(limited, api, settings):
    settings.TICKBOOK_API_REQUESTS_PER_MINUTE = 0
    for _ in range(20):
        api.get("jobs/")
    assert not RequestCount.objects.exists()


@pytest.mark.parametrize(("limit", "batch"), [(3, 3), (60, 5), (6000, 60)])
@pytest.mark.parametrize("processes", [1, 4])
def test_processes_together_admit_the_limit_and_at_most_one_batch_more_each(queries, processes, limit, batch):
    counters = [RequestCounter() for _ in range(processes)]
    with queries() as seen:
        admitted = [
            counter.admit("a", limit, MINUTE) for counter, _ in zip(cycle(counters), range(6 * limit))
        ]
    assert all(admitted[:limit])
    assert sum(admitted) <= limit + (processes > 1) * processes * batch
    writes = [sql for sql, _ in seen if not sql.startswith("SELECT")]
    assert all(sql.startswith("INSERT") for sql in writes)
    assert len(writes) <= limit // batch + 2 * processes
    with queries() as seen:
        assert not any(counter.admit("a", limit, MINUTE) for counter in counters)
    assert not seen


def test_a_caller_far_below_the_limit_costs_no_query(queries):
    counter = RequestCounter()
    with queries() as seen:
        assert all(counter.admit("a", 60_000, MINUTE) for _ in range(599))
    assert not seen


def test_only_the_counts_of_two_minutes_are_kept(db):
    counter = RequestCounter()
    for minute in range(5):
        assert counter.admit(f"token {minute}", 1, MINUTE + minute)
    assert {row.minute - MINUTE for row in RequestCount.objects.all()} == {3, 4}


def test_threads_admit_the_limit_exactly(transactional_db):
    counter = RequestCounter()

    def ask(_):
        try:
            return sum(counter.admit("a", 200, MINUTE) for _ in range(100))
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(ask, range(8))) == 200


@pytest.mark.both_databases
@pytest.mark.slow
def test_one_servers_count_reaches_another(deployment):
    servers = [deployment.web({"TICKBOOK_API_REQUESTS_PER_MINUTE": 20}) for _ in range(2)]

    def admitted():
        headers = {"Authorization": f"Bearer {create_token('root', '--superuser')}"}
        return [[get(f"{url}/api/v1/queues/", **headers)[0] for _ in range(25)].count(200) for url in servers]

    assert any(admitted() == [20, 5] for _ in range(3))  # A try may straddle the end of a minute.
