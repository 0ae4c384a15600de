"""APScheduler starts cron jobs that are all due at the same instant."""

import math
import pickle
import signal
import time
from ctypes import c_double
from datetime import UTC, datetime
from multiprocessing.sharedctypes import RawValue
from typing import Any
from zoneinfo import ZoneInfo

import psycopg
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger
from sqlalchemy import make_url

from benchmarks.peers import children
from benchmarks.peers.command_line import arguments, report
from benchmarks.peers.starts import starts

THREADS = 10
ZONES = ["UTC", "America/New_York", "America/Sao_Paulo", "Europe/Berlin", "Asia/Kolkata", "Australia/Sydney"]
SETUP = (
    "one scheduler (a store cannot be shared), SQLAlchemy store on psycopg in autocommit, "
    f"{THREADS} threads, no misfire limit; keeps no history"
)


def no_op(job: int) -> None:
    starts.note(job)


def triggers(due: datetime) -> list[CronTrigger]:
    """Return an hourly, daily, weekly and monthly trigger for each zone, all of which fire at `due`."""
    found = []
    for zone in ZONES:
        local = due.astimezone(ZoneInfo(zone))
        hourly = {"second": local.second, "minute": local.minute}
        daily = {**hourly, "hour": local.hour}
        weekly = {**daily, "day_of_week": local.weekday()}
        monthly = {**daily, "day": local.day}
        found += [CronTrigger(timezone=zone, **fields) for fields in (hourly, daily, weekly, monthly)]
    return found


def fill(scheduler: BackgroundScheduler, url: str, count: int, due: datetime) -> None:
    """Copy a few jobs many times, since `add_job` takes a transaction for each."""
    patterns: list[dict[str, Any]] = []
    for trigger in triggers(due):
        first = trigger.get_next_fire_time(None, due)
        job = scheduler.add_job(no_op, trigger, args=[0], next_run_time=first, misfire_grace_time=None)
        patterns.append(job.__getstate__())
    scheduler.remove_all_jobs()
    with psycopg.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        with cursor.copy("COPY apscheduler_jobs (id, next_run_time, job_state) FROM STDIN") as copy:
            for number in range(count):
                state = {**patterns[number % len(patterns)], "id": str(number), "args": (number,)}
                pickled = pickle.dumps(state, pickle.HIGHEST_PROTOCOL)
                copy.write_row((state["id"], state["next_run_time"].timestamp(), pickled))
        connection.execute("ANALYZE")


def fill_in_time(scheduler: BackgroundScheduler, url: str, count: int) -> int:
    """Store the jobs and return their due time, which is later if the machine is busy."""
    for slack in (1, 4, 16):
        due = math.ceil(time.time() + slack * (1 + count / 5000))
        fill(scheduler, url, count, datetime.fromtimestamp(due, UTC))
        if time.time() < due - 0.5:
            return due
    raise SystemExit("The jobs were due before they were all stored.")


def schedule(url: str, count: int, due: c_double) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    store = SQLAlchemyJobStore(
        make_url(url).set(drivername="postgresql+psycopg"),
        # Each of its transactions is one statement, so this saves two round trips and is as durable.
        engine_options={"isolation_level": "AUTOCOMMIT"},
    )
    scheduler = BackgroundScheduler(
        jobstores={"default": store}, executors={"default": ThreadPoolExecutor(THREADS)}, timezone=UTC
    )
    scheduler.start(paused=True)
    due.value = fill_in_time(scheduler, url, count)
    try:
        scheduler.resume()
        signal.pause()
    except KeyboardInterrupt:
        scheduler.shutdown()


def main() -> None:
    args = arguments(with_limit=False)
    starts.expect(args.count)
    due = RawValue(c_double)
    with children.forked(lambda: schedule(args.url, args.count, due)) as scheduler:
        children.wait_until(lambda: starts.begun() == args.count, scheduler)
        children.stop(scheduler)
    report("APScheduler", args.count, starts.times()[-1] - due.value, SETUP)


if __name__ == "__main__":
    main()
