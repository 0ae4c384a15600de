"""Input past a limit is refused by its count, before its entries are read."""

import json
import tracemalloc

import pytest

from runs.api.request_body import MIB
from tests.support.api_client import definition
from tests.support.stepping import TARGET


@pytest.mark.parametrize("field", ["emails", "webhooks", "on"])
def test_a_long_list_of_alerts_gets_one_error(api, field):
    rules, error = {field: ["wrong"] * 200_000}, {field: ["Give at most 20 entries."]}
    assert api.post("jobs/", definition(alerts=rules), 400) == {"alerts": error}
    assert api.put("alerts/default/", rules, 400) == error


def test_a_long_list_of_upstream_jobs_gets_one_error(api):
    errors = api.post("jobs/", definition(depends_on=[None] * 200_000), 400)
    assert errors == {"depends_on": ["Give at most 1,000 entries."]}


@pytest.mark.parametrize("entry", [b"{}", b"[]", b'""'])
@pytest.mark.parametrize("around", [b"[%s0]", b'[{"target": {"body": [%s0]}}]'])
def test_a_body_with_too_many_values_is_refused_without_being_parsed(api, entry, around):
    body = around % ((entry + b",") * (32 * MIB // 3 - 20))
    tracemalloc.start()
    try:
        errors = api.post("jobs/bulk/", body, 400)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert errors == {"detail": ["The body may hold at most 1,000,000 JSON values. Send less at once."]}
    assert peak < 200 * MIB


def test_brackets_and_quotes_inside_strings_are_not_counted(api):
    job = definition(target=TARGET | {"body": json.dumps([["\\"], {}] * 40_000) + "\\"})
    assert len(api.post("jobs/bulk/", [job] * 8)) == 8
