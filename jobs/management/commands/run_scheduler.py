import logging
import signal
import threading
import time
from argparse import ArgumentParser
from typing import Any

from jobs import scheduler
from runs import clock, queue
from runs.loop import Chores, spare_the_collector
from runs.management.base import TickbookCommand

logger = logging.getLogger(__name__)


class Command(TickbookCommand):
    help = "Fire due jobs and their dependents, end pauses and reap lost runs. Run as many as you like."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--once", action="store_true", help="Do all that is due now, then exit.")

    def waits_for_database(self, options: dict[str, Any]) -> bool:
        return not options["once"]

    def handle(self, *args: Any, once: bool, **options: Any) -> None:
        spare_the_collector()
        chores = Chores(scheduler.chores())
        if once:
            chores.do_all(clock.now())
            return
        stopping = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stopping.set())
        logger.info("The scheduler is running.")
        while not stopping.is_set():
            if chores.do_due():
                chores.hasten(queue.pass_turns)
            time.sleep(max(0, chores.next_at - time.monotonic()))
        logger.info("The scheduler has stopped.")
