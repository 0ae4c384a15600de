"""The API's browser, in Chromium."""

import pytest
from django.conf import settings
from django.contrib.auth.models import User
from playwright.sync_api import expect

from jobs.models import Job
from tests.integration.api.client import create_token


@pytest.mark.parametrize("by", ["token", "login"])
def test_a_job_is_made_from_the_page_with_nothing_from_elsewhere(page, live_server, client, by):
    token, asked, faults = create_token("root", "--superuser"), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    if by == "login":
        client.force_login(User.objects.get())
        name = settings.SESSION_COOKIE_NAME
        page.context.add_cookies(
            [{"name": name, "value": client.cookies[name].value, "url": live_server.url}]
        )
    page.goto("/api/v1/docs/")
    if by == "token":
        page.get_by_role("button", name="Authorize").click()
        page.locator(".modal-ux input").fill(token)
        page.locator(".modal-ux .authorize").click()
        page.locator(".modal-ux .btn-done").click()
    page.get_by_text("Create a job", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table tbody .response-col_status")).to_have_text(
        "201", timeout=30_000
    )
    assert Job.objects.get().key == "sales-report"
    assert [url for url in asked if not url.startswith((f"{live_server.url}/", "data:"))] == []
    assert faults == []
