"""Touch TICKBOOK_ALIVE_FILE, so that a liveness probe can see that a process with no port still loops."""

import logging
import os
import time
from pathlib import Path

from runs.conf import conf

logger = logging.getLogger(__name__)

_INTERVAL_SECONDS = 1.0


class AliveFile:
    def __init__(self) -> None:
        # A host project's settings do not read the environment, where a deployment sets this for its probe.
        self._file = conf.alive_file or os.environ.get("TICKBOOK_ALIVE_FILE")
        self._next_at = 0.0
        self._failing = False

    def touch(self) -> None:
        """Update the file's time, at most once a second. Log only the first of a series of failures."""
        if not self._file or time.monotonic() < self._next_at:
            return
        self._next_at = time.monotonic() + _INTERVAL_SECONDS
        try:
            Path(self._file).touch()
        except OSError as error:  # A full disk is no reason to stop scheduling.
            if not self._failing:
                logger.error("TICKBOOK_ALIVE_FILE: cannot touch %s: %s.", self._file, error.strerror)
            self._failing = True
        else:
            self._failing = False
