"""Procrastinate drains a queue of no-op jobs."""

import logging

import uvloop
from procrastinate import App, PsycopgConnector

from benchmarks.peers.drain import batches, measure
from benchmarks.peers.starts import starts

CONCURRENCY = 10
CONNECTIONS = 4
SETUP = (
    f"psycopg with a pool of {CONNECTIONS}, uvloop, an async task, concurrency {CONCURRENCY}; "
    "keeps finished jobs and their events"
)


async def no_op(job: int) -> None:
    starts.note(job)


def make_app(url: str) -> App:
    # Its warning about an app in __main__ concerns workers that import the app, which these do not.
    logging.getLogger("procrastinate.blueprints").setLevel(logging.ERROR)
    app = App(connector=PsycopgConnector(conninfo=url, min_size=CONNECTIONS, max_size=CONNECTIONS))
    app.task(name="no_op")(no_op)
    return app


async def fill(url: str, count: int) -> None:
    async with make_app(url).open_async() as app:
        await app.schema_manager.apply_schema_async()
        for jobs in batches(count):
            await app.tasks["no_op"].batch_defer_async(*({"job": job} for job in jobs))


async def work(url: str) -> None:
    async with make_app(url).open_async() as app:
        await app.run_worker_async(concurrency=CONCURRENCY)


if __name__ == "__main__":
    measure(
        "Procrastinate",
        SETUP,
        fill=lambda url, count: uvloop.run(fill(url, count)),
        work=lambda url: uvloop.run(work(url)),
        count_finished="SELECT count(*) FROM procrastinate_jobs WHERE status = 'succeeded'",
    )
