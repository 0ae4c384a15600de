"""The interactive API documentation, in Chromium."""

from django.conf import settings
from django.contrib.auth.models import User
from playwright.sync_api import expect

from jobs.models import Job
from tests.support.api_client import create_token


def test_the_docs_page_calls_the_api_by_login_and_by_token_and_loads_nothing_external(
    page, live_server, client
):
    token, requested, errors = create_token("root", "--superuser"), [], []
    page.set_default_timeout(120_000)  # Swagger UI is heavy for a busy machine.
    page.on("request", lambda request: requested.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))

    def execute():
        with page.expect_response("**/api/v1/jobs/") as answer:
            page.get_by_role("button", name="Execute").click()
        shown = page.locator(".live-responses-table tbody .response-col_status")
        expect(shown).to_have_text(str(answer.value.status), timeout=120_000)
        return answer.value.status

    client.force_login(User.objects.get())
    name = settings.SESSION_COOKIE_NAME
    page.context.add_cookies([{"name": name, "value": client.cookies[name].value, "url": live_server.url}])
    page.goto("/api/v1/docs/")
    page.get_by_text("Create a job", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    assert execute() == 201
    assert Job.objects.get().key == "sales-report"

    page.context.clear_cookies()
    page.locator(".auth-wrapper .authorize").click()
    page.locator(".modal-ux input").fill(token)
    page.locator(".modal-ux .authorize").click()
    page.locator(".modal-ux .btn-done").click()
    assert execute() == 409  # The key is in use, which only a known caller is told.

    assert [url for url in requested if not url.startswith((f"{live_server.url}/", "data:"))] == []
    assert errors == []
