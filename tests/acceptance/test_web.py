import pytest

from tests.support.deployment import get

pytestmark = pytest.mark.quick


@pytest.mark.django_db
@pytest.mark.parametrize("path", ["/healthz", "/healthz/"])
def test_healthz_needs_no_login_and_takes_any_host(client, path):
    response = client.get(path, headers={"Host": "probe.invalid"})
    assert (response.status_code, response.json()) == (200, {"status": "ok"})


def test_other_routes_check_the_host(client):
    assert client.get("/admin/login/", headers={"Host": "probe.invalid"}).status_code == 400


@pytest.mark.both_databases
def test_gunicorn_serves_static_files_and_shares_the_tests_database(deployment, admin_user):
    url = deployment.web()
    assert get(f"{url}/healthz")[0] == 200
    assert get(f"{url}/static/admin/css/base.css")[0] == 200
    assert admin_user.username in deployment.run("dumpdata", "auth.user").stdout


def test_the_root_leads_to_the_console(page, django_user_model):
    django_user_model.objects.create_superuser("operator", password="secret")
    page.goto("/")
    page.fill("[name=username]", "operator")
    page.fill("[name=password]", "secret")
    page.click("[type=submit]")
    page.wait_for_url(lambda url: "login" not in url)
    assert django_user_model.objects.get(username="operator").last_login


def test_a_server_error_is_logged_with_debug_off(fresh_install):
    fresh_install.run("migrate")
    fresh_install.run(
        "shell", "-c", "from django import db; db.connection.cursor().execute('DROP TABLE django_session')"
    )
    web = fresh_install.gunicorn()
    assert get(f"{web.url}/admin/", Cookie=f"tickbook_session={'a' * 32}")[0] >= 500
    web.wait_for_log("no such table: django_session")
