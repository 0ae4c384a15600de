from typing import Any

from jobs import scheduler
from runs import clock
from runs.conf import conf
from runs.management.base import TickbookCommand


class Command(TickbookCommand):
    help = "Apply TICKBOOK_RETENTION_DAYS now. A running scheduler does this by itself."

    def handle(self, *args: Any, **options: Any) -> None:
        now, expired = clock.now(), 0
        while count := scheduler.prune_runs(now):
            expired += count
        while scheduler.prune_jobs(now) + scheduler.purge_deleted(now):
            pass
        self.stdout.write(
            f"{expired:,} runs were older than {conf.retention_days:g} days. They are gone, but for the last "
            f"{scheduler.KEPT_PER_JOB} of each job that remains."
        )
