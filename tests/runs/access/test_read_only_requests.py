"""On SQLite every transaction takes the only write lock, so a request that only reads must begin none."""

import secrets

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from runs.db import clock
from tests.runs.access import sample_data
from tests.runs.access.routes import ROUTES
from tests.runs.access.test_route_permissions import fill_ids


@pytest.mark.sqlite
def test_no_page_or_list_takes_the_write_lock(world, monkeypatch, settings):
    monkeypatch.setattr(clock, "now", lambda: world.now)
    settings.TICKBOOK_API_REQUESTS_PER_MINUTE = 0
    settings.TICKBOOK_ENCRYPTION_KEYS = [secrets.token_hex(32)]
    _, own = sample_data.set_up_finance(world)
    people, ids = sample_data.set_up_sales(world)
    superuser = next(each for each in people if each.name == "superuser")
    locking = []
    # Django's own admin pages begin a short transaction whatever the method.
    for request in (each for each in ROUTES if each.method == "GET" and "/admin/auth/" not in each.url):
        with CaptureQueriesContext(connection) as queries:
            superuser.client.get(fill_ids(request.url, ids | own), headers=superuser.headers)
        locking += [
            (request.line, q["sql"])
            for q in queries
            if not q["sql"].lstrip("(").startswith(("SELECT", "WITH"))
        ]
    assert not locking, "\n".join(map(str, locking))
