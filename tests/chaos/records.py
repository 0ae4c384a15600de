"""What Tickbook has stored, read with plain SQL from either database."""

import json
from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID


class Attempt(NamedTuple):
    number: int
    worker: str
    outcome: str
    output: str
    error: str
    started_at: float
    finished_at: float


class Run(NamedTuple):
    job: int
    fire_time: float
    key: str
    status: str
    reason: str
    result: str | None
    attempts: list[Attempt]


def runs(query):
    attempts = defaultdict(list)
    for run_id, *facts, started_at, finished_at in query(
        "SELECT run_id, number, worker, outcome, output, error, started_at, finished_at"
        " FROM tickbook_runs_attempt ORDER BY number"
    ):
        attempts[run_id].append(Attempt(*facts, _seconds(started_at), _seconds(finished_at)))
    return [
        Run(job, _seconds(time), _dashed(key), status, reason, json.loads(result or "null"), attempts[run_id])
        for run_id, job, time, key, status, reason, result in query(
            "SELECT id, job_id, scheduled_for, idempotency_key, status, reason, result_json"
            " FROM tickbook_runs_run"
        )
    ]


def running_runs(query):
    """Return (job id, the worker's pid, claim time) for each running run."""
    rows = query(
        "SELECT job_id, worker, claimed_at FROM tickbook_runs_run WHERE lease_expires_at IS NOT NULL"
    )
    return [(job, pid_of(worker), _seconds(claimed_at)) for job, worker, claimed_at in rows]


def has_backlog(query, instant, except_jobs):
    """Return whether anything due by then is unfired or unfinished. One statement sees one snapshot."""
    time = f"'{datetime.fromtimestamp(instant, UTC):%Y-%m-%d %H:%M:%S.%f}+00'"
    return bool(
        query(
            f"SELECT 1 FROM tickbook_jobs_job WHERE next_run_at <= {time}"
            " UNION ALL SELECT 1 FROM tickbook_jobs_backlog"
            f" UNION ALL SELECT 1 FROM tickbook_runs_notice WHERE scheduled_for <= {time}"
            " UNION ALL SELECT 1 FROM tickbook_runs_run WHERE finished_at IS NULL"
            f" AND scheduled_for <= {time} AND job_id NOT IN ({', '.join(map(str, except_jobs))}) LIMIT 1"
        )
    )


def pid_of(worker):
    return int(worker.split(":")[-2])


def _seconds(instant):
    if isinstance(instant, str):
        instant = datetime.fromisoformat(instant).replace(tzinfo=UTC)
    return instant.timestamp()


def _dashed(key):
    return str(UUID(str(key)))
