"""How alerts reach a real mail server and a real web server."""

import socketserver
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import trustme

from jobs import operations
from jobs.alerts import channels, outbox
from jobs.alerts import operations as alerting
from jobs.alerts.sender import AlertSender
from jobs.models import Alert
from runs.loop.presence import Presence
from runs.loop.runner import Loop
from runs.models import Run
from runs.models.states import ProcessRole
from runs.secrets import operations as secrets
from tests.support.mailbox import Mailbox
from tests.support.receiver import DRIP_SECONDS, Reply
from tests.support.stepping import TARGET, at, seconds
from tests.support.waiting import wait_for


@pytest.fixture
def mailbox(settings):
    with Mailbox() as mailbox:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT = "127.0.0.1", mailbox.port
        yield mailbox


def deliver(world):
    courier = AlertSender()
    while courier.dispatch(world.now):
        courier.wait()
        courier.collect(world.now)


def fail(world, name="job", **alerts):
    job = world.job(10, name=name, max_attempts=1, alerts=alerts)
    world.finish(*world.go(10).schedule().claim(), outcome="failed", error="The server answered 500.")
    world.schedule()
    return job


def events(receiver):
    return [alert["event"] for request in receiver.requests for alert in request.json()["alerts"]]


def test_an_alert_arrives_by_mail_and_by_webhook_with_the_name_as_text(world, receiver, mailbox, settings):
    settings.TICKBOOK_URL = "https://tickbook.example.com"
    job = fail(world, "Über <!channel>\nBcc: x", emails=["oncall@example.com"], webhooks=[receiver.url()])
    deliver(world)
    link = f"https://tickbook.example.com/admin/tickbook_runs/run/{Run.objects.get().pk}/"
    (mail,), (request,) = mailbox.messages, receiver.requests
    assert (mail["Subject"], mail["To"]) == ("[Tickbook] Über <!channel> Bcc: x failed", "oncall@example.com")
    assert "The server answered 500." in mail.get_content()
    assert link in mail.get_content()
    body = request.json()
    assert body["text"].splitlines()[0] == "Tickbook: Über &lt;!channel&gt; Bcc: x failed"
    assert body["text"].endswith(f"<{link}|Open in Tickbook>")
    assert {"event": "failed", "job": job.pk, "team": "default"}.items() <= body["alerts"][0].items()
    assert {alert.status for alert in Alert.objects.all()} == {"sent"}


def test_it_is_tried_again_under_the_same_key_and_a_recovery_does_not_overtake_it(world, receiver):
    receiver.script("/", Reply(503), Reply(200))
    fail(world, webhooks=[receiver.url()])
    deliver(world)
    Alert.objects.update(due_at=at(25))
    world.go(20).schedule().work()
    deliver(world.schedule())
    assert (events(receiver), Alert.objects.earliest("id").error) == (["failed"], "The server answered 503.")
    deliver(world.go(25))
    assert events(receiver) == ["failed", "failed", "recovered"]
    keys = [request.headers["Idempotency-Key"] for request in receiver.requests]
    assert keys[0] == keys[1] != keys[2]


def test_mail_that_is_turned_away_is_tried_again(world, mailbox):
    mailbox.refusals = 1
    fail(world, emails=["oncall@example.com"])
    deliver(world)
    assert "451" in Alert.objects.get().error
    deliver(world.go(13))
    assert (len(mailbox.messages), Alert.objects.get().error) == (1, "")


class Dawdler(socketserver.StreamRequestHandler):
    """A mail server that is never silent for long, and never ends its answer to one step."""

    def handle(self):
        step = b"greeting"
        with suppress(OSError):
            while step and step != self.server.endless:
                self.wfile.write(b"220 Hello\r\n" if step == b"greeting" else b"250 OK\r\n")
                step = self.rfile.readline()[:4].lower()
            while not self.server.closing.wait(DRIP_SECONDS):
                self.wfile.write(b"250-One moment\r\n")


@pytest.mark.parametrize("endless", [b"greeting", b"ehlo", b"data"])
def test_a_mail_server_that_never_finishes_is_hung_up_on(world, mailbox, settings, monkeypatch, endless):
    monkeypatch.setattr(channels, "MAIL_SECONDS", 0.3)
    fail(world, emails=["oncall@example.com"])
    with socketserver.TCPServer(("127.0.0.1", 0), Dawdler) as server:
        server.endless, server.closing = endless, threading.Event()
        settings.EMAIL_PORT = server.server_address[1]
        threading.Thread(target=server.handle_request, daemon=True).start()
        courier = AlertSender()
        try:
            courier.dispatch(world.now)
            wait_for(lambda: courier.has_results)
        finally:
            server.closing.set()
    courier.collect(world.now)
    assert Alert.objects.get().error == "The mail server (EMAIL_URL) did not take it in time."


@pytest.mark.parametrize("tls", [False, True])
def test_a_mail_server_that_has_the_message_may_say_so_after_the_limit(
    world, settings, monkeypatch, tmp_path, tls
):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    looks, moment = [], [0]

    def monotonic():
        looks.append(moment[0])
        return moment[0]

    def outlast_the_limit():
        moment[0] = 1
        wait_for(lambda: looks.count(1) > 1)  # the watchdog has seen that, and gone on

    monkeypatch.setattr("jobs.alerts.smtp_timeout.time", SimpleNamespace(monotonic=monotonic))
    monkeypatch.setattr(channels, "MAIL_SECONDS", 0.05)
    fail(world, emails=["oncall@example.com"])
    with Mailbox(tls_context=context, require_starttls=tls) as mailbox:
        settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
        settings.EMAIL_HOST, settings.EMAIL_PORT, settings.EMAIL_USE_TLS = "127.0.0.1", mailbox.port, tls
        mailbox.before_answering = outlast_the_limit
        deliver(world)
    assert (len(mailbox.messages), Alert.objects.get().status) == (1, "sent")


def test_no_peer_sends_a_mail_again_while_the_first_try_may_last(world):
    fail(world, emails=["oncall@example.com"])
    outbox.claim(world.now, 1)
    assert (
        outbox.claim(world.now + timedelta(seconds=channels.MAIL_SECONDS + channels.TIMEOUT_SECONDS), 1) == []
    )


def test_what_a_dead_scheduler_had_in_hand_is_sent_when_its_lease_ends(world, receiver):
    fail(world, webhooks=[receiver.url()])
    (lost,) = outbox.claim(world.now, 10)
    deliver(world.go(39))
    assert receiver.requests == []
    deliver(world.go(40))
    outbox.record_result(lost, "It came back, too late.", world.now)
    assert (events(receiver), Alert.objects.get().status) == (["failed"], "sent")


def test_it_is_given_up_after_a_day_and_pruned_with_the_runs(world, receiver):
    receiver.script("/", Reply(500))
    fail(world, webhooks=[receiver.url()])
    for hour in (0, 6, 12, 18, 23):
        deliver(world.go(10 + hour * 3600))
    assert Alert.objects.get().status == "waiting"
    deliver(world.go(25 * 3600))
    assert Alert.objects.get().status == "failed"
    assert (outbox.prune_alerts(at(29 * 86400)), outbox.prune_alerts(at(31 * 86400))) == (0, 1)


def test_an_outage_is_one_message_and_not_a_flood(world, receiver):
    alerting.set_default(world.caller, None, {"webhooks": [receiver.url()]})
    operations.put_many(world.caller, [{"name": "job", "run_at": at(1), "target": TARGET}] * 700)
    deliver(world.go(100).schedule())
    (request,) = receiver.requests
    lines = request.json()["text"].splitlines()
    assert (lines[0], lines[-2]) == ("Tickbook: 700 alerts: 700 missed", "And 670 more.")
    assert len({alert["job"] for alert in request.json()["alerts"]}) == 700


def test_a_webhook_may_not_reach_a_private_address(world, receiver, settings):
    settings.TICKBOOK_HTTP_ALLOW = []
    fail(world, webhooks=[receiver.url()])
    deliver(world)
    assert (receiver.requests, "TICKBOOK_HTTP_ALLOW" in Alert.objects.get().error) == ([], True)


def test_a_webhooks_address_can_be_a_secret(world, receiver, settings):
    settings.TICKBOOK_ENCRYPTION_KEYS = ["A" * 42 + "0="]
    fail(world, webhooks=["{{secret.SLACK}}"])
    deliver(world)
    assert Alert.objects.get().error == "The secret SLACK does not exist in this team."
    secrets.put(world.caller, "SLACK", receiver.url("/T0/B0/token"))
    deliver(world.go(13))
    assert [request.path for request in receiver.requests] == ["/T0/B0/token"]


def test_a_test_alert_is_tried_once(world, receiver):
    receiver.script("/", Reply(404))
    alerting.set_default(world.caller, None, {"webhooks": [receiver.url()]})
    assert alerting.send_test(world.caller, None) == 1
    deliver(world)
    assert (events(receiver), Alert.objects.get().status) == (["test"], "failed")


def test_the_heartbeat_is_called_once_a_lease_and_only_while_all_is_well(world, receiver, settings):
    settings.TICKBOOK_HEARTBEAT_URL, settings.TICKBOOK_HTTP_ALLOW = receiver.url("/ping"), []
    scheduler, worker, calls = Presence(ProcessRole.SCHEDULER), Presence(ProcessRole.WORKER), []
    for second, alive in [(0, [scheduler]), (1, [worker]), (20, []), (31, []), (200, [scheduler])]:
        for process in alive:
            process.heartbeat(at(second))
        for courier in (AlertSender(), AlertSender()):
            courier.beat(at(second))
            courier.wait()
        calls.append(len(receiver.requests))
    assert calls == [0, 1, 1, 2, 2]


def trouble(world, count, name="job", **alerts):
    job = {"name": name, "run_at": world.now + timedelta(seconds=1), "target": TARGET, "alerts": alerts}
    operations.put_many(world.caller, [job] * count)
    world.go(seconds(world.now) + 100).schedule()


@pytest.mark.parametrize("stuck", ["webhook", "mail"])
def test_a_receiver_that_hangs_keeps_no_other_waiting(world, receiver, monkeypatch, stuck):
    gate, courier = threading.Event(), AlertSender()
    receiver.script("/stuck", Reply(gate=gate))
    monkeypatch.setattr(channels, "send_email", lambda message: gate.wait() and "")
    try:
        for n in range(4):
            emails = [f"oncall-{n}-{each}@example.com" for each in range(10)]
            alerts = {"emails": emails} if stuck == "mail" else {"webhooks": [receiver.url("/stuck")]}
            trouble(world, 10, **alerts)
            courier.dispatch(world.now)
        trouble(world, 1, webhooks=[receiver.url("/well")])
        courier.dispatch(world.now)
        assert Alert.objects.latest("id").tries == 1
        assert not Alert.objects.filter(tries__gt=1).exists()  # though the leases have run out
    finally:
        gate.set()
        courier.wait()


def test_a_new_alert_goes_ahead_of_those_that_keep_failing(world, receiver):
    receiver.script("/gone", Reply(500))
    trouble(world, 1, webhooks=[receiver.url("/gone")])
    deliver(world)
    trouble(world, 1, webhooks=[receiver.url("/well")])
    assert [message.first.address for message in outbox.claim(world.now, 1)] == [receiver.url("/well")]


def test_a_message_stays_below_the_size_that_web_servers_refuse(world, receiver):
    trouble(world, 900, "報" * 200, webhooks=[receiver.url()])
    deliver(world)
    assert max(len(request.body) for request in receiver.requests) < 600_000
    assert len(events(receiver)) == 900
    assert len(receiver.requests) <= 4 + 10  # the last few may go apart


def test_after_an_outage_a_peer_has_time_to_record_what_it_sent(world, receiver, monkeypatch):
    moment = [1000.0]
    monkeypatch.setattr("runs.loop.runner.time", SimpleNamespace(monotonic=lambda: moment[0]))
    fail(world, webhooks=[receiver.url()])
    outbox.claim(world.now, 1)
    Alert.objects.update(due_at=datetime(2020, 1, 1, tzinfo=UTC))  # the lease ran out meanwhile
    courier = AlertSender()
    chores = Loop(courier.chores())  # it starts as after an outage
    assert chores.run_due() == 0
    moment[0] += 5
    assert chores.run_due() == 1
    courier.wait()


def test_no_error_or_log_repeats_the_path_of_a_webhook_or_the_heartbeat(world, receiver, caplog):
    path = "/services/T0/B0/credential"
    receiver.script(path, Reply(raw=f"Unknown command: {path}\r\n\r\n".encode()))
    fail(world, webhooks=[receiver.url(path)])
    deliver(world)
    for told in (Alert.objects.get().error, caplog.text, channels.ping(receiver.url(path))):
        assert ("not valid HTTP" in told, "credential" in told) == (True, False)


def test_a_scheduler_with_no_loop_serves_one_address_while_another_hangs(world, receiver, monkeypatch):
    served, send = threading.Event(), channels.send_webhook
    receiver.script("/stuck", Reply(gate=served))
    monkeypatch.setattr(channels, "TIMEOUT_SECONDS", 60)

    def send_and_count(message, values):
        error = send(message, values)
        if sum(request.path == "/well" for request in receiver.requests) == 3:
            served.set()
        return error

    monkeypatch.setattr(channels, "send_webhook", send_and_count)
    trouble(world, 1, webhooks=[receiver.url("/stuck")])
    trouble(world, 3, webhooks=[receiver.url("/well")])
    AlertSender().send_all(60)
    assert [alert.status for alert in Alert.objects.all()] == ["sent"] * 4
