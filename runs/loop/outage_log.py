"""What a loop logs about an outage of the database."""

import logging
import time

from django import db

from runs.db import disk

logger = logging.getLogger(__name__)

# A nearly full disk accepts some writes and refuses others. The log treats that as one outage, which ends
# when writes have worked for this long.
_DISK_STEADY_SECONDS = 10.0


class OutageLog:
    """Logs the start and the end of an outage, and none of the failures between them."""

    def __init__(self) -> None:
        self._logged = False
        self._disk_failed_at: float | None = None

    def failed(self, error: db.Error) -> None:
        disk_problem, cause = disk.problem(error), " ".join(str(error).split())
        if disk_problem:
            if self._disk_failed_at is None:
                logger.error("The database failed; trying again. %s (%s)", disk_problem, cause)
            self._disk_failed_at = time.monotonic()
        elif not self._logged:
            logger.error("The database failed; trying again. %s", cause)
        self._logged = True

    def worked(self) -> None:
        if not self._logged:
            return
        if self._disk_failed_at is None:
            logger.info("The database answers again.")
        elif time.monotonic() > self._disk_failed_at + _DISK_STEADY_SECONDS:
            logger.info("The database takes writes again.")
        else:
            return
        self._logged, self._disk_failed_at = False, None
