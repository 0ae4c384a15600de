"""A worker's exchanges with a database that fails at the worst moment."""

from datetime import timedelta
from unittest.mock import Mock

import pytest
from django import db

from runs import leases, queue
from runs.db import clock
from runs.leases import Capacity, ClaimRequest, claims
from runs.loop.presence import Presence
from runs.models import Run
from runs.models.states import ProcessRole
from runs.worker.database_link import DatabaseLink, Exchange
from tests.support.fleet import enqueue
from tests.support.stepping import TARGET
from tests.support.waiting import wait_for


@pytest.mark.parametrize("committed", [True, False])
def test_a_claim_whose_commit_gets_no_answer_spends_no_attempt(transactional_db, monkeypatch, committed):
    run = enqueue(TARGET, max_attempts=1)
    presence = Presence(ProcessRole.WORKER, ["default"])
    desk, unspent = DatabaseLink(presence, Mock()), []

    def exchange():
        demand = ClaimRequest(presence.name, ["default"], {"http": Capacity(1)})
        desk.exchange(done := Exchange([], unspent[:], [], [], demand))
        unspent[:] = done.unspent
        return done.haul and done.haul.claims

    def fail_once(commit=db.connection.commit):
        monkeypatch.undo()
        if committed:
            commit()
        raise db.OperationalError("server closed the connection unexpectedly")

    # It is called within the claim's transaction, and nowhere else.
    monkeypatch.setattr(
        claims, "secrets_for", lambda runs: monkeypatch.setattr(db.connection, "commit", fail_once) or {}
    )
    assert not exchange()
    assert Run.objects.get().status == ("running" if committed else "waiting")

    (claim,) = wait_for(exchange)
    assert (claim.work.run_id, claim.work.attempt, unspent) == (run.pk, 1, [])
    assert Run.objects.get().attempts_spent == 1


def test_a_claim_that_hung_through_a_partition_leaves_lost_runs_to_their_workers(
    transactional_db, monkeypatch
):
    run = enqueue(TARGET)
    wants = {"http": Capacity(1)}
    leases.claim(ClaimRequest("other", ["default"], wants), clock.now())
    enqueue(TARGET | {"url": "https://example.com/later"})
    desk, claim = DatabaseLink(Presence(ProcessRole.WORKER, ["default"]), Mock()), leases.claim

    def hang_then_claim(*args):
        monkeypatch.undo()
        later = clock.now() + timedelta(seconds=40)
        assert (leases.reap(later), queue.wake_delayed(later)) == (1, 1)
        desk._looked_at -= 40
        return claim(*args)

    monkeypatch.setattr(leases, "claim", hang_then_claim)
    for claimed in (0, 1):
        desk.exchange(done := Exchange([], [], [], [], ClaimRequest("w", ["default"], wants)))
        assert len(done.haul.claims) == claimed

    lease = leases.Lease(run.pk, 1, "other")
    assert leases.renew([lease], clock.now(), restorable=[lease]).renewed == {run.pk}
