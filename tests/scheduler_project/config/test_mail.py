import ssl

import pytest
import trustme
from django.core.mail import send_mail

from scheduler_project.config import mail
from tests.support.mailbox import Mailbox


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("smtp://mail.example.com", {"EMAIL_HOST": "mail.example.com", "EMAIL_PORT": 25}),
        (
            "smtp+tls://a%40b:p%2Fw@h",
            {"EMAIL_HOST_USER": "a@b", "EMAIL_HOST_PASSWORD": "p/w", "EMAIL_USE_TLS": True},
        ),
        ("smtp+ssl://h", {"EMAIL_PORT": 465, "EMAIL_USE_SSL": True}),
    ],
)
def test_an_email_url_gives_djangos_settings(url, expected):
    assert expected.items() <= mail.parse(url).items()


@pytest.mark.parametrize(
    ("url", "port", "encryption"),
    [
        ("smtps://h", 465, "EMAIL_USE_SSL"),
        ("smtps://h:465", 465, "EMAIL_USE_SSL"),
        ("smtp://h:465", 465, "EMAIL_USE_SSL"),
        ("smtp+tls://h:465", 465, "EMAIL_USE_SSL"),
        ("smtps://h:587", 587, "EMAIL_USE_TLS"),
    ],
)
def test_the_port_decides_how_tls_begins(url, port, encryption):
    given = mail.parse(url)
    assert given["EMAIL_PORT"] == port
    assert given.keys() & {"EMAIL_USE_SSL", "EMAIL_USE_TLS"} == {encryption}


def test_smtps_reaches_a_server_that_speaks_tls_from_the_start(settings, monkeypatch, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with Mailbox(ssl=context) as mailbox:
        for name, value in mail.parse(f"smtps://127.0.0.1:{mailbox.port}").items():
            setattr(settings, name, value)
        settings.EMAIL_BACKEND, settings.EMAIL_TIMEOUT = "django.core.mail.backends.smtp.EmailBackend", 20
        send_mail("Hello", "", "a@example.com", ["b@example.com"])
    assert [message["Subject"] for message in mailbox.messages] == ["Hello"]


@pytest.mark.parametrize(
    "url",
    ["mail.example.com", "http://u:hunter2@h", "smtp://u:hunter2/x@h", "smtp://u:1/hunter2@h", "smtp://"],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(ValueError, match=r"smtp://|port") as refusal:
        mail.parse(url)
    assert "hunter2" not in str(refusal.value)
