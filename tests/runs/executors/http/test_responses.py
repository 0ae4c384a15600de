"""Which responses Tickbook accepts, and which parts of them it quotes in errors."""

import ssl
import subprocess
from urllib.parse import quote

import aiohttp
import pytest

from runs.executors.http.http_client import describe_failure
from tests.support.executor_driver import Driver, http
from tests.support.receiver import Receiver, Reply


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def raw_response(*lines):
    return Reply(raw="\r\n".join([*lines, "Content-Length: 2", "", "ok"]).encode())


@pytest.mark.parametrize(
    ("location", "hint"),
    [
        (f"/login?next={quote('/sync?k=ab%2Fcd')}", "; this one leads to another path, such as a login page"),
        ("https://sso.example.com/?ticket=abc", "; this one leads to another host"),
        ("/sync/?session=abc", "; add a slash at the end of the URL's path"),
        ("https://127.0.0.1/sync", "; use https in the URL"),
        ("http://[abc", ""),
    ],
)
def test_a_redirect_is_described_and_not_quoted(driver, receiver, location, hint):
    receiver.script("/sync", Reply(302, headers={"Location": location}))
    error = driver.run(http(receiver.url("/sync?k=ab%2Fcd"))).error
    assert error == f"The server answered 302 Found. Redirects are not followed{hint}."


@pytest.mark.parametrize(
    ("headers", "error"),
    [
        ([f"X-{n}: 1" for n in range(999)], ""),
        (["Set-Cookie: " + "a" * 60_000], ""),
        ([f"X-{n}: 1" for n in range(1010)], "The response has more than 1,000 headers."),
        (["Set-Cookie: " + "a" * 70_000], "The response has a header of more than 65,536 bytes."),
        (["Set Cookie\0 session=abc"], "The response is not valid HTTP."),
    ],
    ids=["many", "long", "too many", "too long", "malformed"],
)
def test_limits_on_the_headers_of_a_response(driver, receiver, headers, error):
    receiver.script("/", raw_response("HTTP/1.1 200 OK", *headers))
    result = driver.run(http(receiver.url()))
    assert (result.outcome, result.error) == ("failed" if error else "succeeded", error)


def test_control_characters_in_a_reason_phrase_are_escaped(driver, receiver):
    receiver.script("/", raw_response("HTTP/1.1 500 \x1b[2JOops\x9b"))
    assert driver.run(http(receiver.url())).error == r"The server answered 500 \x1b[2JOops\x9b."


@pytest.mark.parametrize(
    ("error", "why"),
    [
        (aiohttp.ClientOSError(32, "Can not write request body for http://a/?k=abc"), "Broken pipe"),
        (aiohttp.ClientConnectionError("Failed to send bytes to http://a/?k=abc"), "ClientConnectionError"),
        (aiohttp.InvalidURL("http://a/?k=abc"), "InvalidURL"),
    ],
)
def test_a_failure_does_not_quote_the_url(error, why):
    assert describe_failure(error) == f"The request failed: {why}."


def test_an_authority_from_plain_openssl_is_trusted(settings, tmp_path):
    """Python 3.13 and later refuse it by default."""
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    (tmp_path / "names").write_text("subjectAltName=IP:127.0.0.1")
    for arguments in (
        f"req -x509 {new_key} -keyout ca.key -out ca.pem -subj /CN=Company",
        f"req {new_key} -keyout server.key -out server.csr -subj /CN=server",
        "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -CAcreateserial -extfile names -out server.pem",
    ):
        subprocess.run(["openssl", *arguments.split()], cwd=tmp_path, check=True, capture_output=True)
    settings.TICKBOOK_CA_BUNDLE = tmp_path / "ca.pem"
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    with Receiver(tls) as receiver, Driver() as driver:
        assert driver.run(http(receiver.url())).error == ""
