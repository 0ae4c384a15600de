import logging

import pytest

from scheduler_project import logs, mail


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


@pytest.mark.parametrize("url", ["mail.example.com", "http://u:hunter2@h", "smtp://u:hunter2/x@h", "smtp://"])
def test_a_wrong_one_is_refused_without_its_password(url):
    with pytest.raises(ValueError, match=r"smtp://|port") as refusal:
        mail.parse(url)
    assert "hunter2" not in str(refusal.value)


def test_what_a_user_wrote_cannot_forge_a_log_line():
    record = logging.makeLogRecord({"msg": "a\nERROR forged", "run": 7})
    assert logs.Line().format(record).endswith("run=7 a ERROR forged")
