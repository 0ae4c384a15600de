"""The documented production settings, with real gunicorns behind a proxy that ends TLS."""

import http.client
import re
import secrets
import ssl
import threading
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

import pytest
import trustme

from tests.support.api_client import create_token
from tests.support.deployment import get

PRODUCTION = {"SECRET_KEY": secrets.token_urlsafe(50), "TICKBOOK_PROXIES": 1}


class Forwarding(BaseHTTPRequestHandler):
    def do_GET(self):
        upstreams = self.server.upstreams
        upstreams.append(upstreams.pop(0))
        headers = dict(self.headers) | {
            "X-Forwarded-Proto": "https",
            "X-Forwarded-For": ", ".join([*self.headers.get_all("X-Forwarded-For", []), self.server.client]),
        }
        upstream = http.client.HTTPConnection(upstreams[0].removeprefix("http://"), timeout=60)
        upstream.request(
            self.command, self.path, self.rfile.read(int(headers.get("Content-Length", 0))), headers
        )
        with upstream.getresponse() as answer:
            self.send_response_only(answer.status)
            for header in answer.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(answer.read())
        upstream.close()

    do_POST = do_GET


@pytest.fixture
def proxy(deployment):
    """A proxy that alternates between two web servers, and forwards `client` as the client's address."""
    authority, serving = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(serving)
    with ThreadingHTTPServer(("127.0.0.1", 0), Forwarding) as server:
        server.socket = serving.wrap_socket(server.socket, server_side=True)
        server.url, server.client = f"https://localhost:{server.server_port}", "192.0.2.1"
        server.trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        authority.configure_trust(server.trust)
        env = PRODUCTION | {"TICKBOOK_URL": server.url, "ALLOWED_HOSTS": "other.example.com"}
        server.upstreams = [deployment.gunicorn(env).url for _ in range(2)]
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def ask(proxy, path, form=None, **headers):
    connection = http.client.HTTPSConnection("localhost", proxy.server_port, context=proxy.trust, timeout=60)
    headers |= {"Content-Type": "application/x-www-form-urlencoded", "Origin": proxy.url} if form else {}
    connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
    with connection.getresponse() as answer:
        answer.text = answer.read().decode()
        answer.cookies = SimpleCookie("; ".join(answer.headers.get_all("Set-Cookie", [])))
    connection.close()
    return answer


def log_in(proxy, password, **headers):
    page = ask(proxy, "/admin/login/")
    csrf = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page.text)[1]
    form = {"username": "admin", "password": password, "csrfmiddlewaretoken": csrf}
    return ask(proxy, "/admin/login/", form, Cookie=f"csrftoken={page.cookies['csrftoken'].value}", **headers)


def test_the_deploy_check_is_clean_with_them_and_not_without(deployment):
    check = ["check", "--deploy", "--fail-level", "DEBUG"]
    done = deployment.run(*check, env=PRODUCTION | {"TICKBOOK_URL": "https://tickbook.example.com"})
    assert done.stdout + done.stderr == "System check identified no issues (0 silenced).\n"
    assert "security.W008" in deployment.run(*check, check=False).stderr


def test_logins_probes_and_scrapes_behind_a_proxy(proxy, admin_user):
    guesses = [log_in(proxy, "wrong", **{"X-Forwarded-For": f"203.0.113.{n}"}).status for n in range(5)]
    assert [*guesses, log_in(proxy, "password").status] == [200, 200, 200, 200, 429, 429]

    proxy.client = "192.0.2.2"
    session = log_in(proxy, "password").cookies["tickbook_session"]
    assert session["secure"]
    home = ask(proxy, "/admin/", Cookie=f"tickbook_session={session.value}")
    assert (home.status, home.headers["Strict-Transport-Security"].split(";")[0]) == (200, "max-age=31536000")

    pod, token = proxy.upstreams[0], create_token("prometheus", "--role", "metrics")
    assert get(f"{pod}/healthz", Host="10.1.2.3:8000")[0] == 200
    assert get(f"{pod}/healthz/scheduling", Host="10.1.2.3:8000")[0] == 503
    assert get(f"{pod}/metrics", Host="10.1.2.3:8000", Authorization=f"Bearer {token}")[0] == 200


@pytest.mark.parametrize(
    ("proxies", "told", "status", "answer"),
    [
        (1, "http", 301, "https://tickbook.example.com/admin/"),
        (0, None, 301, "https://tickbook.example.com/admin/"),
        (0, "https", 400, "Set TICKBOOK_PROXIES"),
        (1, None, 400, "have its proxy send X-Forwarded-Proto"),
    ],
)
def test_plain_http_is_redirected_but_never_in_a_loop(client, settings, proxies, told, status, answer):
    settings.SECURE_SSL_REDIRECT, settings.SECURE_SSL_HOST = True, "tickbook.example.com"
    settings.TICKBOOK_PROXIES = proxies
    response = client.get("/admin/", headers={"X-Forwarded-Proto": told} if told else {})
    assert response.status_code == status
    assert answer in response.get("Location", response.text)
