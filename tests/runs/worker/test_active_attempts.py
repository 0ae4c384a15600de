import time
from datetime import UTC, datetime
from unittest.mock import Mock

from runs.executors.base import ClaimedRun
from runs.leases import Claim, Lease
from runs.worker.active_attempts import ActiveAttempts
from runs.worker.slots import Slots


def test_a_run_claimed_again_does_not_begin_while_its_release_may_be_repeated():
    hand = ActiveAttempts("w", Slots(None), on_news=Mock())
    hand.executors = {"http": Mock()}
    hand.unspent = [Lease(1, 1, "w")]
    claims = [
        Claim(ClaimedRun(run_id, None, "key", datetime.now(UTC), 1, {}), "http", None, 10, False, True)
        for run_id in (1, 2)
    ]
    hand.accept(claims, time.monotonic(), begin=True)
    assert list(hand.held) == [2]
