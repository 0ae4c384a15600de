import socket
import ssl
import threading
import tracemalloc
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
import trustme
from django.core.exceptions import ImproperlyConfigured

from runs.executors.http.http_client import open_session
from tests.support.executor_driver import Driver, http
from tests.support.receiver import Receiver, Reply


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


def test_a_request_carries_the_context_and_its_response_is_the_output(driver, receiver):
    receiver.script("/hook", Reply(201, b"made\0\xff"))
    result = driver.run(http(receiver.url("/hook"), headers={"X-Team": "sales"}, body={"b": 1, "a": "é"}))

    assert (result.outcome, result.http_status, result.error) == ("succeeded", 201, "")
    assert result.output == "made\ufffd\ufffd"
    [request] = receiver.requests
    assert request.method == "POST"
    assert list(request.json().items()) == [("b", 1), ("a", "é")]
    assert dict(request.headers).items() >= {
        ("Content-Type", "application/json"),
        ("X-Team", "sales"),
        ("Idempotency-Key", "key-1"),
        ("Tickbook-Run-Id", "1"),
        ("Tickbook-Job-Id", "7"),
        ("Tickbook-Scheduled-For", "2027-03-14T07:30:00Z"),
        ("Tickbook-Attempt", "2"),
    }


@pytest.mark.parametrize(
    ("fields", "body", "content_types"),
    [
        ({}, b"", None),
        ({"body": "é"}, "é".encode(), ["text/plain; charset=utf-8"]),
        ({"body": False}, b"false", ["application/json"]),
        ({"body": "a,b", "headers": {"content-type": "text/csv"}}, b"a,b", ["text/csv"]),
    ],
)
def test_the_body_and_its_content_type(driver, receiver, fields, body, content_types):
    driver.run(http(receiver.url(), **fields))
    assert receiver.requests[0].body == body
    assert receiver.requests[0].headers.get_all("Content-Type") == content_types


def test_the_url_is_sent_as_written_with_its_credentials_as_a_header(driver, receiver):
    driver.run(http(receiver.url("/a%2Fb/é?sig=x%2Fy%3D&q=%7E#part").replace("//", "//me:p%40ss@")))
    assert receiver.requests[0].path == "/a%2Fb/%C3%A9?sig=x%2Fy%3D&q=%7E"
    assert receiver.requests[0].headers["Authorization"] == "Basic bWU6cEBzcw=="


@pytest.mark.parametrize(("status", "retryable"), [(302, True), (404, True), (410, False), (500, True)])
def test_only_2xx_succeeds_and_no_redirect_is_followed(driver, receiver, status, retryable):
    receiver.script("/", Reply(status, b"why", {"Location": receiver.url("/next")}))
    result = driver.run(http(receiver.url()))
    assert (result.outcome, result.http_status, result.retryable) == ("failed", status, retryable)
    assert str(status) in result.error
    assert result.output == "why"
    assert len(receiver.requests) == 1


def test_retry_after_in_both_forms(driver, receiver):
    tomorrow = format_datetime(datetime.now(UTC) + timedelta(days=1), usegmt=True)
    receiver.script("/", *(Reply(429, headers={"Retry-After": value}) for value in ("120", tomorrow)))
    assert driver.run(http(receiver.url())).retry_after == 120
    assert driver.run(http(receiver.url())).retry_after == pytest.approx(86400, abs=600)


def test_cookies_are_not_kept(driver, receiver):
    receiver.script("/", Reply(headers={"Set-Cookie": "session=1"}))
    for _ in range(2):  # By name: no client keeps the cookies of a bare address.
        driver.run(http(f"http://localhost:{receiver.port}/"))
    assert "Cookie" not in receiver.requests[1].headers


def test_a_proxy_in_the_environment_is_ignored(receiver, monkeypatch):
    with Receiver() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url())
        monkeypatch.setenv("no_proxy", "")
        with Driver() as driver:
            driver.run(http(receiver.url()))
    assert (len(receiver.requests), len(proxy.requests)) == (1, 0)


def test_a_dropped_request_is_not_sent_again(driver, receiver):
    receiver.script("/", Reply(), Reply(raw=b""), Reply())
    driver.run(http(receiver.url(), method="PUT"))
    assert "closed the connection" in driver.run(http(receiver.url(), method="PUT")).error
    assert len(receiver.requests) == 2


@pytest.mark.parametrize(
    ("raw", "why"),
    [
        (b"hello\0\r\n\r\n", "not valid HTTP"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf", "cut short"),
    ],
)
def test_a_broken_response_fails(driver, receiver, raw, why):
    receiver.script("/", Reply(raw=raw))
    result = driver.run(http(receiver.url()))
    assert result.outcome == "failed"
    assert why in result.error


def test_a_refused_connection_is_explained(driver):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        result = driver.run(http(f"http://127.0.0.1:{not_listening.getsockname()[1]}/"))
    assert "Connection refused" in result.error


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
def test_loopback_is_refused_unless_allowed(receiver, settings, host):
    settings.TICKBOOK_HTTP_ALLOW = []
    with Driver() as driver:
        result = driver.run(http(f"http://{host}:{receiver.port}/"))
    assert result.outcome == "failed"
    assert "TICKBOOK_HTTP_ALLOW" in result.error
    assert receiver.requests == []


@pytest.fixture
def company(settings, tmp_path):
    """Return a private authority that TICKBOOK_CA_BUNDLE names."""
    authority = trustme.CA()
    settings.TICKBOOK_CA_BUNDLE = tmp_path / "company.pem"
    authority.cert_pem.write_to_path(settings.TICKBOOK_CA_BUNDLE)
    return authority


def call_over_tls(authority, name="127.0.0.1"):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(tls)
    with Receiver(tls) as receiver, Driver() as driver:
        result = driver.run(http(receiver.url()))
    assert len(receiver.requests) == (result.outcome == "succeeded")
    return result


def test_an_untrusted_certificate_is_refused():
    error = call_over_tls(trustme.CA()).error
    assert "TLS certificate" in error
    assert "TICKBOOK_CA_BUNDLE" in error


def test_a_companys_authority_is_trusted_besides_the_systems(company, tmp_path, monkeypatch):
    system = trustme.CA()
    system.cert_pem.write_to_path(tmp_path / "system.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "system.pem"))
    assert call_over_tls(company).outcome == call_over_tls(system).outcome == "succeeded"
    assert "TLS certificate" in call_over_tls(trustme.CA()).error


def test_a_trusted_certificate_for_another_name_is_refused(company):
    error = call_over_tls(company, "other.example.com").error
    assert "not valid for '127.0.0.1'" in error
    assert "TICKBOOK_CA_BUNDLE" not in error


def test_a_bundle_that_cannot_be_read_is_named(settings, tmp_path):
    settings.TICKBOOK_CA_BUNDLE = tmp_path / "missing.pem"
    with pytest.raises(ImproperlyConfigured, match="TICKBOOK_CA_BUNDLE"):
        open_session([])


@pytest.mark.parametrize("part", ["headers", "body"])
def test_a_request_to_a_slow_server_is_stopped_and_frees_the_slot(one_slot, receiver, part):
    receiver.script("/slow", Reply(drip=part))
    slow, following = one_slot.submit_all(http(receiver.url("/slow")), http(receiver.url()))
    one_slot.until(lambda: receiver.requests)
    assert list(one_slot.begun) == [slow]
    one_slot.stop(slow)
    assert one_slot.wait_for_result(slow).outcome == "timed_out"
    assert one_slot.wait_for_result(following).outcome == "succeeded"


def test_waiting_work_goes_in_order_and_can_be_withdrawn_or_stopped(one_slot, receiver):
    gate = threading.Event()
    receiver.script("/0", Reply(gate=gate))
    runs = one_slot.submit_all(*(http(receiver.url(f"/{n}")) for n in range(5)))
    assert not one_slot.withdraw(runs[0])
    assert one_slot.withdraw(runs[1])
    one_slot.stop(runs[2], "cancelled")
    gate.set()
    one_slot.wait_for_result(runs[4])
    assert one_slot.results[runs[2]].outcome == "cancelled"
    assert [request.path for request in receiver.requests] == ["/0", "/3", "/4"]


def test_a_huge_response_is_not_held_in_memory(driver, receiver):
    receiver.script("/", Reply(body=b"x" * 2**20, repeat=128))
    tracemalloc.start()
    try:
        result = driver.run(http(receiver.url()))
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()
    assert f"{128 * 2**20 - 65536:,} bytes left out" in result.output
