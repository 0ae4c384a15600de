import logging
import signal
import threading
import time
from argparse import ArgumentParser
from typing import Any

from jobs.alerts.sender import AlertSender
from jobs.scheduler import steps
from runs import queue, secrets
from runs.conf import conf
from runs.db import clock
from runs.loop.presence import Presence
from runs.loop.runner import Loop
from runs.loop.tuning import tune_gc
from runs.management.base import LoopCommand
from runs.models.states import ProcessRole

logger = logging.getLogger(__name__)


class Command(LoopCommand):
    help = "Fire due jobs and their dependents, reap lost runs and send alerts. Run as many as you like."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--once", action="store_true", help="Do all that is due now, then exit.")

    def handle(self, *args: Any, once: bool, **options: Any) -> None:
        secrets.warn_if_locked()
        tune_gc()
        (_run_once if once else _run)(Presence(ProcessRole.SCHEDULER, once=once), AlertSender())


def _run_once(presence: Presence, courier: AlertSender) -> None:
    Loop(steps.loop_steps()).run_all(clock.now())
    presence.heartbeat(clock.now())
    if conf.heartbeat_url:
        courier.beat(clock.now())
    courier.send_all(20)  # bounded, or a receiver that never answers would keep it trying for a day
    presence.leave()


def _run(presence: Presence, courier: AlertSender) -> None:
    chores = Loop([presence.step(), *steps.loop_steps(), *courier.chores()])
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    logger.info("Scheduler %s is running.", presence.name)
    while not stopping.is_set():
        if chores.run_due():
            chores.run_soon(queue.pass_turns)
        if courier.has_results and not chores.backing_off:
            with chores.catch_failures():
                courier.collect(clock.now())
        time.sleep(max(0, chores.next_at - time.monotonic()))
    courier.wait()
    if chores.down_since is None:
        with chores.catch_failures():
            courier.collect(clock.now())
            presence.leave()
    logger.info("The scheduler has stopped.")
