"""Every route in `routes.py`, by every method, as each kind of caller."""

import difflib
import re
import secrets
from collections import defaultdict

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from runs.db import clock
from scheduler_project.web import middleware
from tests.runs.access import sample_data
from tests.runs.access.callers import Person, database_rows, rolled_back
from tests.runs.access.routes import CROSS_TEAM_REQUESTS, ROUTES, Needs

METHODS = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE", "TRACE"]
ACCESS_OF = {
    "anonymous": Needs.NOTHING,
    "roleless": Needs.ACCOUNT,
    "viewer": Needs.VIEWER,
    "operator": Needs.OPERATOR,
    "stranger": Needs.OPERATOR,  # A developer, but of another team.
    "superuser": Needs.MORE,
}
SUCCESS = (200, 201, 202, 204, 302)


@pytest.fixture(autouse=True)
def _frozen_clock(world, monkeypatch, settings):
    monkeypatch.setattr(clock, "now", lambda: world.now)
    settings.TICKBOOK_API_REQUESTS_PER_MINUTE = 0  # Counting a request is a change.
    settings.TICKBOOK_ENCRYPTION_KEYS = [secrets.token_hex(32)]


def fill_ids(value, ids):
    if isinstance(value, dict):
        return {name: fill_ids(each, ids) for name, each in value.items()}
    if isinstance(value, list):
        return [fill_ids(each, ids) for each in value]
    if isinstance(value, str):
        return ids[value[1:-1]] if re.fullmatch(r"{\w+}", value) else value.format_map(ids)
    return value


def view_of(request):
    path = request.url.partition("?")[0].format_map(defaultdict(lambda: 1))
    return path if path in middleware.ROUTES else resolve(path).route


def routes_of(resolver, prefix=""):
    for each in resolver.url_patterns:
        route = prefix + (str(each.pattern).removeprefix("^") if prefix else str(each.pattern))
        yield from routes_of(each, route) if isinstance(each, URLResolver) else [route]


def expected(request, name):
    """Return the statuses that the caller may get, and whether they mean that access is allowed."""
    if name in request.statuses:
        return (request.statuses[name],), False
    if ACCESS_OF[name] < request.needs:
        unknown = 302 if request.url.startswith("/admin/") else 401
        return (unknown if name == "anonymous" else 403,), False
    if name == "stranger" and "{" in request.url:
        return (404,), False
    return SUCCESS, True


def other_methods():
    """Yield one request of each route, with the methods that the table does not list for it."""
    by_view = defaultdict(list)
    for request in ROUTES:
        by_view[view_of(request)].append(request)
    for requests in by_view.values():
        known = {request.method for request in requests}
        yield requests[-1], [method for method in METHODS if method not in known]


def test_the_table_lists_every_route():
    assert set(map(view_of, ROUTES)) == {*routes_of(get_resolver()), *middleware.ROUTES}


@pytest.mark.slow
@pytest.mark.parametrize("name", ACCESS_OF)
def test_each_caller_can_read_and_change_only_what_their_role_allows(world, name):
    stranger, own = sample_data.set_up_finance(world)
    people, ids = sample_data.set_up_sales(world)
    person = next(each for each in [Person("anonymous"), stranger, *people] if each.name == name)
    before, wrong, all_text = database_rows(), [], ""

    def send(request, method, read=True):
        return person.send(method, *fill_ids([request.url, request.body], ids | own), before, read=read)

    for request in ROUTES:
        result = send(request, request.method.replace("ANY", "GET"))
        statuses, allowed = expected(request, name)
        sent_to_login = result.location.startswith("/admin/login/")
        if result.status not in statuses or result.changed != (allowed and request.changes):
            wrong.append(f"{request.line}: {result.status}, changed: {result.changed}")
        elif sent_to_login != (statuses == (302,) and name == "anonymous" and name not in request.statuses):
            wrong.append(f"{request.line}: went to {result.location!r}")
        # A response may quote the URL, and the schema has examples of its own.
        if request.method == "GET" and not re.search(r"\?|/schema|/teams/sales", request.url):
            all_text += result.text

    for request, methods in other_methods():
        statuses, allowed = expected(request, name)
        for method in methods:
            result = send(request, method, read=False)
            harmless = (
                method in ("HEAD", "OPTIONS")
                or request.method == "ANY"
                or "/admin/tickbook" not in request.url
            )
            fits = result.status in (403, 404, 405, *(() if allowed else statuses)) or (
                harmless and result.status < 500
            )
            if result.changed or not fits:
                wrong.append(f"{method} {request.url}: {result.status}, changed: {result.changed}")

    assert not wrong, "\n".join(wrong)
    assert "a secret value" not in all_text
    revealed = [word for word in sample_data.SALES_ONLY_TEXTS if word in all_text]
    assert revealed == ([] if name in ("anonymous", "roleless", "stranger") else sample_data.SALES_ONLY_TEXTS)


@pytest.mark.slow
@pytest.mark.parametrize("requests", [ROUTES, CROSS_TEAM_REQUESTS], ids=["routes", "cross_team"])
def test_a_stranger_gets_the_same_responses_whether_or_not_the_other_team_exists(world, requests):
    """No name, count, filter, suggestion or error may reveal anything about the other team."""
    stranger, own = sample_data.set_up_finance(world)

    def results():
        before = database_rows()
        return [
            stranger.send(
                each.method.replace("ANY", "GET"), *fill_ids([each.url, each.body], ids), before, True
            )
            for each in requests
        ]

    with rolled_back():
        ids = sample_data.set_up_sales(world)[1] | own
        with_sales = results()
    wrong = [
        f"{each.line} changed something"
        for each, got in zip(requests, with_sales, strict=True)
        if each in CROSS_TEAM_REQUESTS and got.changed
    ]
    for request, one, other in zip(requests, results(), with_sales, strict=True):
        if one != other:
            lines = difflib.unified_diff(one.text.splitlines(), other.text.splitlines(), n=0, lineterm="")
            wrong += [f"{request.line}: {one.status}, {other.status}", *lines]
    assert not wrong, "\n".join(wrong)


def test_a_login_changes_nothing_without_its_csrf_token(world):
    sample_data.set_up_finance(world)
    ids, client = sample_data.set_up_sales(world)[1], Client(enforce_csrf_checks=True)
    client.force_login(User.objects.get(username="superuser"))
    changing = [request for request in ROUTES if request.changes]
    assert {client.generic(each.method, fill_ids(each.url, ids)).status_code for each in changing} == {403}
