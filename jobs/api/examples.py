"""The OpenAPI document's examples of requests. A test sends each, so none may be refused as time goes by."""

from typing import Any

from drf_spectacular.utils import OpenApiExample


def _requests(named: dict[str, Any]) -> list[OpenApiExample]:
    return [OpenApiExample(name, value, summary=name, request_only=True) for name, value in named.items()]


_REPORT = {"type": "http", "url": "https://reports.example.com/build", "body": {"kind": "daily"}}
_DAILY = {"cron": "0 6 * * *", "timezone": "America/New_York"}

JOBS = _requests(
    {
        "A request each morning": {
            "name": "Sales report",
            "key": "sales-report",
            **_DAILY,
            "target": _REPORT,
        },
        "A signed request with alerts": {
            "name": "Stock check",
            "every_seconds": 300,
            "overlap": "skip",
            "target": {
                "type": "http",
                "url": "https://shop.example.com/hooks/stock",
                "headers": {"Authorization": "Bearer {{secret.SHOP_TOKEN}}"},
                "signing_secret": "SHOP_SIGNING_KEY",
            },
            "alerts": {"on": ["failed", "recovered"], "emails": ["on-call@example.com"]},
        },
        "A command each night": {
            "name": "Clean up uploads",
            "cron": "@daily",
            "max_attempts": 1,
            "target": {"type": "command", "command": ["/srv/shop/bin/clean-uploads", "--days", "30"]},
        },
        "A Python task each week": {
            "name": "Weekly digest",
            "cron": "0 8 * * mon",
            "target": {"type": "python", "task": "shop.tasks.send_digest", "kwargs": {"days": 7}},
        },
    }
)
KEYED_JOBS = _requests(
    {
        "A reminder": {
            "run_at": "2100-01-31T09:00:00Z",
            "target": {"type": "http", "url": "https://shop.example.com/remind", "body": {"order": 1042}},
        }
    }
)
MANY_JOBS = _requests(
    {
        "A job and one that follows it": [
            {"key": "export", **_DAILY, "target": {"type": "http", "url": "https://shop.example.com/export"}},
            {"key": "export-report", "depends_on": ["export"], "target": _REPORT},
        ]
    }
)
EDITS = _requests({"Another time": {"cron": "30 7 * * 1-5"}, "More attempts": {"max_attempts": 5}})
PAUSES = _requests({"With a reason": {"reason": "The warehouse is being moved", "cancel_waiting": True}})
RESUMPTIONS = _requests({"From now on": {}, "And catch up": {"backfill": True}})
MANUAL_RUNS = _requests({"Now": {}, "For an earlier day": {"scheduled_for": "2026-01-05T11:00:00Z"}})
BACKFILLS = _requests(
    {"Count a week": {"start": "2025-01-06T00:00:00Z", "end": "2025-01-12T23:59:59Z", "dry_run": True}}
)
PREVIEWS = _requests(
    {
        "Each morning": _DAILY,
        "Across a clock change": {
            "cron": "30 2 * * *",
            "timezone": "Europe/Berlin",
            "after": "2027-03-26T12:00:00Z",
        },
    }
)
