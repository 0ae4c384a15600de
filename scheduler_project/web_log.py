"""Apply TICKBOOK_LOG_FORMAT to gunicorn's own log: `--logger-class=scheduler_project.web_log.Logger`."""

import os
from typing import Any

from gunicorn import glogging

from scheduler_project.config import env_file, logs
from scheduler_project.config.environment import BadSetting


class Logger(glogging.Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        for handler in self.error_log.handlers:
            handler.setFormatter(logs.formatter(_log_format()))


def _log_format() -> str:
    try:
        # Loading the file into the environment would make workers keep its old values after a reload.
        variables = {**env_file.read(), **os.environ}
        return logs.parse_format(variables.get("TICKBOOK_LOG_FORMAT", "").strip())
    except (BadSetting, ValueError):
        return "text"  # It is unset, or a worker will report what is wrong.
