"""gunicorn's own lines, in TICKBOOK_LOG_FORMAT: `--logger-class=scheduler_project.web_log.Logger`."""

import os
from typing import Any

from gunicorn import glogging

from scheduler_project.config import logs
from scheduler_project.config.environment import BadSetting, load_env_file, read


class Logger(glogging.Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        super().setup(cfg)
        for handler in self.error_log.handlers:
            handler.setFormatter(logs.formatter(_style()))


def _style() -> str:
    given = set(os.environ)
    try:
        load_env_file()
        return read("TICKBOOK_LOG_FORMAT", logs.style, "text")
    except BadSetting:
        return "text"  # a worker will say what is wrong
    finally:
        for name in os.environ.keys() - given:  # or after a reload, workers would keep the file's old values
            del os.environ[name]
