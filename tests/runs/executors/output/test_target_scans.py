from unittest.mock import Mock

from runs.executors.output import target_scans
from tests.support.executor_driver import Driver, command, http
from tests.support.receiver import Receiver


def large(password):
    return command("head -n 1", stdin=f"PASSWORD={password}\n" + "x" * target_scans.LARGE_SIZE)


def test_a_teams_large_targets_hold_up_neither_its_small_ones_nor_another_teams(settings):
    settings.TICKBOOK_HTTP_ALLOW = ["127.0.0.0/8"]
    with Receiver() as receiver, Driver(slots=30) as driver:
        bodies = [f"{number}" * target_scans.LARGE_SIZE for number in range(20)]
        burst = driver.submit_all(
            *(http(receiver.url(), method="POST", body=body) for body in bodies), http(receiver.url())
        )
        [other] = driver.submit_all(http(receiver.url(), method="POST", body=bodies[1]), team_id=2)
        driver.until(lambda: len(driver.results) == 22)
    assert list(driver.begun).index(burst[-1]) == 1
    assert list(driver.begun).index(other) < 10


def test_a_large_target_is_masked_and_is_not_scanned_again_for_the_next_claim(driver, monkeypatch):
    scan = Mock(wraps=target_scans.values_to_mask)
    monkeypatch.setattr(target_scans, "values_to_mask", scan)
    for password in ["first-password", "another-one"] * 2:
        assert driver.run(large(password)).output == "PASSWORD=***\n"
    assert scan.call_count == 2
