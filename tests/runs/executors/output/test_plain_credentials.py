"""Credentials that are written in a target, and not stored as secrets."""

from tests.support.executor_driver import Driver, command, http
from tests.support.receiver import Receiver, Reply


def test_plain_credentials_are_masked_in_a_commands_output():
    env = {"PGPASSWORD": "it's $mine", "DB": "postgres://app:hunter2@db/shop", "SKIP_AUTH": "true"}
    with Driver() as driver:
        result = driver.run(command('echo "$PGPASSWORD $DB $SKIP_AUTH"', env=env))
    assert result.output == "*** postgres://app:***@db/shop true\n"


def test_plain_credentials_are_masked_in_a_response():
    with Receiver() as receiver, Driver() as driver:
        receiver.script("/", Reply(401, b"abc123 and ab/cd are wrong"))
        result = driver.run(http(receiver.url("/?key=ab%2Fcd"), headers={"Authorization": "Bearer abc123"}))
    assert result.output == "*** and *** are wrong"
