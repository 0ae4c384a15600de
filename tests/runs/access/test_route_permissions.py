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
from scheduler_project.web import health
from tests.runs.access import sample_data
from tests.runs.access.callers import Person, stored, undone
from tests.runs.access.routes import PRYING, ROUTES, Needs

METHODS = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE", "TRACE"]
HAS = {
    "anonymous": Needs.NOTHING,
    "roleless": Needs.ACCOUNT,
    "viewer": Needs.VIEWER,
    "operator": Needs.OPERATOR,
    "stranger": Needs.OPERATOR,  # a developer, but of another team
    "superuser": Needs.MORE,
}
SUCCESS = (200, 201, 202, 204, 302)


@pytest.fixture(autouse=True)
def _still_world(world, monkeypatch, settings):
    monkeypatch.setattr(clock, "now", lambda: world.now)
    settings.TICKBOOK_API_REQUESTS_PER_MINUTE = 0  # Counting a request is a change.
    settings.TICKBOOK_ENCRYPTION_KEYS = [secrets.token_hex(32)]


def filled(value, ids):
    if isinstance(value, dict):
        return {name: filled(each, ids) for name, each in value.items()}
    if isinstance(value, list):
        return [filled(each, ids) for each in value]
    if isinstance(value, str):
        return ids[value[1:-1]] if re.fullmatch(r"{\w+}", value) else value.format_map(ids)
    return value


def view_of(request):
    path = request.url.partition("?")[0].format_map(defaultdict(lambda: 1))
    return path if path in health.ROUTES else resolve(path).route


def routes_of(resolver, prefix=""):
    for each in resolver.url_patterns:
        route = prefix + (str(each.pattern).removeprefix("^") if prefix else str(each.pattern))
        yield from routes_of(each, route) if isinstance(each, URLResolver) else [route]


def expected(request, name):
    """The statuses that the caller may get, and whether that is to be let in."""
    if name in request.answers:
        return (request.answers[name],), False
    if HAS[name] < request.needs:
        unknown = 302 if request.url.startswith("/admin/") else 401
        return (unknown if name == "anonymous" else 403,), False
    if name == "stranger" and "{" in request.url:
        return (404,), False
    return SUCCESS, True


def other_methods():
    """For each route, one of its requests and the methods that it has no line for."""
    by_view = defaultdict(list)
    for request in ROUTES:
        by_view[view_of(request)].append(request)
    for requests in by_view.values():
        known = {request.method for request in requests}
        yield requests[-1], [method for method in METHODS if method not in known]


def test_the_table_knows_every_route():
    assert set(map(view_of, ROUTES)) == {*routes_of(get_resolver()), *health.ROUTES}


@pytest.mark.parametrize("name", HAS)
def test_each_caller_gets_what_is_theirs_and_changes_nothing_else(world, name):
    stranger, own = sample_data.set_up_finance(world)
    people, ids = sample_data.set_up_sales(world)
    person = next(each for each in [Person("anonymous"), stranger, *people] if each.name == name)
    before, wrong, told = stored(), [], ""

    def ask(request, method, read=True):
        return person.ask(method, *filled([request.url, request.body], ids | own), before, read=read)

    for request in ROUTES:
        answer = ask(request, request.method.replace("ANY", "GET"))
        statuses, let_in = expected(request, name)
        sent_to_login = answer.location.startswith("/admin/login/")
        if answer.status not in statuses or answer.changed != (let_in and request.changes):
            wrong.append(f"{request.line}: {answer.status}, changed: {answer.changed}")
        elif sent_to_login != (statuses == (302,) and name == "anonymous" and name not in request.answers):
            wrong.append(f"{request.line}: went to {answer.location!r}")
        # An answer may quote the address, and the schema has examples of its own.
        if request.method == "GET" and not re.search(r"\?|/schema|/teams/sales", request.url):
            told += answer.text

    for request, methods in other_methods():
        statuses, let_in = expected(request, name)
        for method in methods:
            answer = ask(request, method, read=False)
            harmless = (
                method in ("HEAD", "OPTIONS")
                or request.method == "ANY"
                or "/admin/tickbook" not in request.url
            )
            fits = answer.status in (403, 404, 405, *(() if let_in else statuses)) or (
                harmless and answer.status < 500
            )
            if answer.changed or not fits:
                wrong.append(f"{method} {request.url}: {answer.status}, changed: {answer.changed}")

    assert not wrong, "\n".join(wrong)
    assert "a secret value" not in told
    heard = [word for word in sample_data.SALES_WORDS if word in told]
    assert heard == ([] if name in ("anonymous", "roleless", "stranger") else sample_data.SALES_WORDS)


@pytest.mark.parametrize("requests", [ROUTES, PRYING], ids=["routes", "prying"])
def test_a_stranger_gets_the_same_answers_whether_or_not_the_other_team_exists(world, requests):
    """So no name, count, filter, suggestion or error can tell them anything about it."""
    stranger, own = sample_data.set_up_finance(world)

    def answers():
        before = stored()
        return [
            stranger.ask(each.method.replace("ANY", "GET"), *filled([each.url, each.body], ids), before, True)
            for each in requests
        ]

    with undone():
        ids = sample_data.set_up_sales(world)[1] | own
        beside = answers()
    wrong = [
        f"{each.line} changed something"
        for each, got in zip(requests, beside, strict=True)
        if each in PRYING and got.changed
    ]
    for request, one, other in zip(requests, answers(), beside, strict=True):
        if one != other:
            lines = difflib.unified_diff(one.text.splitlines(), other.text.splitlines(), n=0, lineterm="")
            wrong += [f"{request.line}: {one.status}, {other.status}", *lines]
    assert not wrong, "\n".join(wrong)


def test_a_login_changes_nothing_without_its_csrf_token(world):
    sample_data.set_up_finance(world)
    ids, client = sample_data.set_up_sales(world)[1], Client(enforce_csrf_checks=True)
    client.force_login(User.objects.get(username="superuser"))
    changing = [request for request in ROUTES if request.changes]
    assert {client.generic(each.method, filled(each.url, ids)).status_code for each in changing} == {403}
