import pytest

from scheduler_project.database import url


@pytest.mark.parametrize(
    ("servers", "host", "port"),
    [
        ("a:1,b:2", "a,b", "1,2"),
        ("a,b:2", "a,b", ",2"),
        ("a,b", "a,b", ""),
        ("[::1]:1,[::1]:2", "::1,::1", "1,2"),
    ],
)
def test_several_hosts_look_for_the_writable_one(servers, host, port):
    database = url.parse(f"postgres://u:p%40%2C@{servers}/db")
    assert (database["HOST"], database["PORT"], database["PASSWORD"]) == (host, port, "p@,")
    assert database["OPTIONS"]["target_session_attrs"] == "read-write"


def test_options_in_the_url_win():
    database = url.parse("postgres://a,b/db?connect_timeout=1&target_session_attrs=any&conn_max_age=7")
    assert database["OPTIONS"]["connect_timeout"] == 1
    assert database["OPTIONS"]["target_session_attrs"] == "any"
    assert database["OPTIONS"]["tcp_user_timeout"] > 0
    assert database["CONN_MAX_AGE"] == 7
    assert url.parse("sqlite:////a/b?timeout=1")["OPTIONS"] == {"timeout": 1, "transaction_mode": "IMMEDIATE"}


@pytest.mark.parametrize(
    "text",
    [
        "hunter2",
        "mysql://u:hunter2@h/db",
        "postgres://u:hunter2@h",
        "postgres://u:hunter2@h:port/db",
        "postgres://u:hunter2/x@h/db",
        "postgres://u:12/hunter2@h/db",
        "postgres://u:12?hunter2@h/db",
        "postgres://u:12#hunter2@h/db",
        "postgres://u:hunter2@[::1/db",
        "sqlite://:memory:",
        "sqlite://hunter2.db",
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(text):
    with pytest.raises(ValueError, match="expected postgres") as refusal:
        url.parse(text)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("written", "password"), [("0123", "0123"), ("a+b", "a+b"), ("a%26b%20c", "a&b c"), ("a=b;c", "a=b;c")]
)
@pytest.mark.parametrize("shape", ["postgres://u:{}@h/db", "postgres://u@h/db?password={}&sslmode=require"])
def test_a_database_password_is_taken_as_written(shape, written, password):
    assert url.parse(shape.format(written))["PASSWORD"] == password


def test_the_other_parts_of_a_database_url_are_taken_as_written():
    database = url.parse("postgres://a+b@h/c+d?sslpassword=007&application_name=x+y&conn_health_checks=false")
    assert (database["USER"], database["NAME"], database["CONN_HEALTH_CHECKS"]) == ("a+b", "c+d", False)
    assert {"sslpassword": "007", "application_name": "x+y"}.items() <= database["OPTIONS"].items()
    assert url.parse("sqlite:////srv/c++/my%20db")["NAME"] == "/srv/c++/my db"


@pytest.mark.parametrize("text", ["postgres://u@//run/pg/db", "postgres://u@%2Frun%2Fpg/db"])
def test_a_database_url_can_name_a_socket_directory(text):
    assert {"HOST": "/run/pg", "NAME": "db"}.items() <= url.parse(text).items()


def test_a_password_that_an_ampersand_cuts_short_is_refused():
    with pytest.raises(ValueError, match="percent-encoded"):
        url.parse("postgres://u@h/db?password=a&b")
