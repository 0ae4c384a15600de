"""An alert's way out: leased to one scheduler, then sent, tried again later, or given up."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta

from django.contrib.auth.models import Group
from django.db.models import QuerySet

from jobs.alerts.channels import MAIL_SECONDS, TIMEOUT_SECONDS
from jobs.alerts.messages import AlertMessage, next_together
from jobs.models import Alert, AlertEvent, Channel
from runs.conf import conf
from runs.db import bulk
from runs.db.transactions import bounded_atomic, has_rows, lock_available
from runs.formats.storable import make_storable
from runs.leases import backoff

# The longest that a try can take, and time to record it.
LEASES = {
    Channel.EMAIL.value: timedelta(seconds=MAIL_SECONDS + TIMEOUT_SECONDS + 20),
    Channel.WEBHOOK.value: timedelta(seconds=TIMEOUT_SECONDS + 20),
}
GIVE_UP_AFTER = timedelta(hours=24)
_FIRST_WAIT, _LONGEST_WAIT = 2, 900
_LONGEST_ERROR = 1000
_MAILS_AT_ONCE = 8  # all go through one server, which may hang or limit its connections

PENDING = Alert.objects.filter(due_at__isnull=False)


def claim(
    now: datetime, most: int, limit: int = 2000, in_hand: Collection[AlertMessage] = ()
) -> list[AlertMessage]:
    """Lease up to `most` messages. A job's alerts reach an address in order: "recovered" comes last.

    With those `in_hand`, an address has one message at most, so a slow one cannot take all the room.
    """
    mails = _MAILS_AT_ONCE - sum(message.first.channel == Channel.EMAIL for message in in_hand)
    with bounded_atomic():
        due: list[Alert] = lock_available(_due(now, in_hand, mails), limit)
        due.sort(key=lambda alert: alert.pk)
        ahead = {_thread(alert): alert for alert in _pending_beside(due).order_by("-id")}
        groups, put_off = defaultdict(list), []
        for alert in due:
            if (first := ahead.get(_thread(alert))) and first.pk < alert.pk:
                put_off.append(
                    {"id": alert.pk, "due_at": max(first.due_at or now, now + timedelta(seconds=1))}
                )
            else:
                groups[alert.team_id, alert.address].append(alert)
        batches = _choose(groups.values(), most, mails)
        leased = [alert for batch in batches for alert in batch]
        for alert in leased:
            alert.tries += 1
        bulk.update(Alert, put_off)
        bulk.update(
            Alert, [{"id": a.pk, "tries": a.tries, "due_at": now + LEASES[a.channel]} for a in leased]
        )
        teams = dict(Group.objects.filter(pk__in={each.team_id for each in leased}).values_list("pk", "name"))
    return [AlertMessage(batch, teams.get(batch[0].team_id, "")) for batch in batches]


def record_result(message: AlertMessage, error: str, now: datetime) -> None:
    """Record a try. A failure counts only if the lease still stands; a success always does."""
    tries = {alert.pk: alert.tries for alert in message.alerts}
    retry_at = now + timedelta(seconds=backoff.wait_seconds(message.first.tries, _FIRST_WAIT, _LONGEST_WAIT))
    with bounded_atomic():
        held = lock_available(Alert.objects.filter(bulk.IdIn("id", tries), sent_at=None))
        rows = [
            {
                "id": alert.pk,
                "sent_at": None if error else now,
                "due_at": retry_at if error and _worth_retrying(alert, now) else None,
                "error": make_storable(error)[:_LONGEST_ERROR],
            }
            for alert in held
            if not error or alert.tries == tries[alert.pk]
        ]
        bulk.update(Alert, rows)
        threads = set(map(_thread, held))
        behind = lock_available(_pending_beside(held).filter(tries=0, due_at__gt=now))
        bulk.update(Alert, [{"id": each.pk, "due_at": now} for each in behind if _thread(each) in threads])


def prune_alerts(now: datetime, limit: int = 1000) -> int:
    kept = max(timedelta(days=conf.retention_days), GIVE_UP_AFTER)
    old = Alert.objects.filter(created_at__lt=now - kept, due_at=None).order_by("created_at")
    if not has_rows(old):
        return 0
    with bounded_atomic():
        ids = lock_available(old.values_list("id", flat=True), limit)
        bulk.delete(Alert, "id", ids)
    return len(ids)


def _due(now: datetime, in_hand: Collection[AlertMessage], mails: int) -> QuerySet[Alert]:
    due = PENDING.filter(due_at__lte=now).order_by("due_at")
    for message in in_hand:
        due = due.exclude(team_id=message.first.team_id, address=message.first.address)
    return due if mails else due.exclude(channel=Channel.EMAIL)


def _choose(groups: Iterable[list[Alert]], most: int, mails: int) -> list[list[Alert]]:
    """Addresses that keep failing come last."""
    chosen = []
    for group in sorted(groups, key=lambda group: group[0].tries):
        mails -= (is_mail := group[0].channel == Channel.EMAIL)
        if not is_mail or mails >= 0:
            chosen.append(group)
    return [next_together(group) for group in chosen[:most]]


def _thread(alert: Alert) -> tuple[int | None, str]:
    return (-alert.pk if alert.event == AlertEvent.TEST else alert.job_id), alert.address


def _pending_beside(alerts: Sequence[Alert]) -> QuerySet[Alert]:
    of_jobs = PENDING.filter(bulk.IdIn("job_id", {alert.job_id for alert in alerts if alert.job_id}))
    return of_jobs.exclude(bulk.IdIn("id", [alert.pk for alert in alerts]))


def _worth_retrying(alert: Alert, now: datetime) -> bool:
    """Someone is waiting to see what came of a test."""
    return alert.event != AlertEvent.TEST and (now - alert.created_at < GIVE_UP_AFTER or alert.tries < 5)
