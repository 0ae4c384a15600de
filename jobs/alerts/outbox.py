"""The alerts that wait to be sent. A scheduler leases one, and it is then sent, retried or given up."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta

from django.contrib.auth.models import Group
from django.db.models import QuerySet

from jobs.alerts.channels import MAIL_SECONDS, TIMEOUT_SECONDS
from jobs.alerts.messages import AlertMessage, next_batch
from jobs.models import Alert, AlertEvent, Channel
from runs.conf import conf
from runs.db import bulk
from runs.db.transactions import bounded_atomic, delete_available, lock_available
from runs.formats.storable import make_storable
from runs.leases import backoff

# A lease covers the longest that a try can take, and the time to record its result.
LEASES = {
    Channel.EMAIL.value: timedelta(seconds=MAIL_SECONDS + TIMEOUT_SECONDS + 20),
    Channel.WEBHOOK.value: timedelta(seconds=TIMEOUT_SECONDS + 20),
}
GIVE_UP_AFTER = timedelta(hours=24)
_BACKOFF, _MAX_BACKOFF = 2, 900  # In seconds.
_MAX_LOCKED = 2000
_MAX_ERROR_LENGTH = 1000
_MAX_EMAILS_IN_FLIGHT = 8  # They all go through one server, which may hang or limit its connections.

PENDING = Alert.objects.filter(due_at__isnull=False)


def lease_messages(now: datetime, limit: int, in_flight: Collection[AlertMessage] = ()) -> list[AlertMessage]:
    """Lease and return up to `limit` messages.

    A job's alerts reach an address in order, so "recovered" never overtakes "failed". An address has at most
    one message in flight, so a slow receiver cannot occupy every thread.
    """
    email_slots = _MAX_EMAILS_IN_FLIGHT - sum(message.first.channel == Channel.EMAIL for message in in_flight)
    with bounded_atomic():
        due: list[Alert] = lock_available(_due(now, in_flight, email_slots), _MAX_LOCKED)
        due.sort(key=lambda alert: alert.pk)
        ahead = {_order_key(alert): alert for alert in _other_pending(due).order_by("-id")}
        groups, postponed = defaultdict(list), []
        for alert in due:
            if (first := ahead.get(_order_key(alert))) and first.pk < alert.pk:
                due_at = max(first.due_at or now, now + timedelta(seconds=1))
                postponed.append({"id": alert.pk, "due_at": due_at})
            else:
                groups[alert.team_id, alert.address].append(alert)
        batches = _choose(groups.values(), limit, email_slots)
        leased = [alert for batch in batches for alert in batch]
        leases = []
        for alert in leased:
            alert.tries += 1
            leases.append({"id": alert.pk, "tries": alert.tries, "due_at": now + LEASES[alert.channel]})
        bulk.update(Alert, postponed)
        bulk.update(Alert, leases)
        teams = dict(Group.objects.filter(pk__in={each.team_id for each in leased}).values_list("pk", "name"))
    return [AlertMessage(batch, teams.get(batch[0].team_id, "")) for batch in batches]


def record_result(message: AlertMessage, error: str, now: datetime) -> None:
    """Record a try. A success always counts, and a failure only if no other scheduler has tried since."""
    tries = {alert.pk: alert.tries for alert in message.alerts}
    retry_at = now + timedelta(seconds=backoff.wait_seconds(message.first.tries, _BACKOFF, _MAX_BACKOFF))
    with bounded_atomic():
        locked = lock_available(Alert.objects.filter(bulk.IdIn("id", tries), sent_at=None))
        rows = [
            {
                "id": alert.pk,
                "sent_at": None if error else now,
                "due_at": retry_at if error and _should_retry(alert, now) else None,
                "error": make_storable(error)[:_MAX_ERROR_LENGTH],
            }
            for alert in locked
            if not error or alert.tries == tries[alert.pk]
        ]
        bulk.update(Alert, rows)
        # Alerts that were postponed behind these are due again.
        keys = set(map(_order_key, locked))
        behind = lock_available(_other_pending(locked).filter(tries=0, due_at__gt=now))
        bulk.update(Alert, [{"id": each.pk, "due_at": now} for each in behind if _order_key(each) in keys])


def prune_alerts(now: datetime, limit: int = 1000) -> int:
    """Delete a batch of finished alerts that are past retention, and return how many."""
    retention = max(timedelta(days=conf.retention_days), GIVE_UP_AFTER)
    old = Alert.objects.filter(created_at__lt=now - retention, due_at=None).order_by("created_at")
    return delete_available(old, limit)


def _due(now: datetime, in_flight: Collection[AlertMessage], email_slots: int) -> QuerySet[Alert]:
    due = PENDING.filter(due_at__lte=now).order_by("due_at")
    for message in in_flight:
        due = due.exclude(team_id=message.first.team_id, address=message.first.address)
    return due if email_slots else due.exclude(channel=Channel.EMAIL)


def _choose(groups: Iterable[list[Alert]], limit: int, email_slots: int) -> list[list[Alert]]:
    """Return the alerts of each message to send next. Addresses that keep failing come last."""
    chosen = []
    for group in sorted(groups, key=lambda group: group[0].tries):
        if group[0].channel != Channel.EMAIL:
            chosen.append(group)
        elif email_slots > 0:
            chosen.append(group)
            email_slots -= 1
    return [next_batch(group) for group in chosen[:limit]]


def _order_key(alert: Alert) -> tuple[int | None, str]:
    """Return the key of the alerts that must arrive in order. A test alert has a key of its own."""
    return (-alert.pk if alert.event == AlertEvent.TEST else alert.job_id), alert.address


def _other_pending(alerts: Sequence[Alert]) -> QuerySet[Alert]:
    of_jobs = PENDING.filter(bulk.IdIn("job_id", {alert.job_id for alert in alerts if alert.job_id}))
    return of_jobs.exclude(bulk.IdIn("id", [alert.pk for alert in alerts]))


def _should_retry(alert: Alert, now: datetime) -> bool:
    # A test alert is tried once, since someone is waiting for its result.
    return alert.event != AlertEvent.TEST and (now - alert.created_at < GIVE_UP_AFTER or alert.tries < 5)
