"""Logs, as lines of text or of JSON. A record tells of a job or a run through `extra`."""

import logging
from typing import Any

_IDS = ("job", "run", "attempt", "alert")
_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR")


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        ids = "".join(f"{name}={vars(record)[name]} " for name in _IDS if vars(record).get(name))
        # A message may quote what a user wrote, and must not pass for a second record or steer a terminal.
        message = _escaped(" ".join(record.message.splitlines()))
        return f"{self.formatTime(record)} {record.levelname} {record.name}[{record.process}] {ids}{message}"

    def formatException(self, ei: Any) -> str:
        return "\n".join(map(_escaped, super().formatException(ei).split("\n")))


def _escaped(line: str) -> str:
    if line.isprintable():
        return line
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)


def formatter(style: str) -> logging.Formatter:
    if style == "text":
        return TextFormatter()
    from pythonjsonlogger.json import JsonFormatter

    return JsonFormatter(
        "%(levelname)s %(name)s %(process)s %(message)s",
        rename_fields={"levelname": "level", "name": "logger", "exc_info": "traceback"},
        timestamp="time",
    )


def configuration(style: str, level: str) -> dict[str, Any]:
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {style: {"()": formatter, "style": style}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": style}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {
            "django": {"handlers": [], "level": "WARNING"},
            "django.request": {"level": "ERROR"},
            **{name: {"level": level} for name in ("runs", "jobs", "scheduler_project")},
        },
    }


def style(text: str) -> str:
    if text.lower() not in ("text", "json"):
        raise ValueError(f"{text!r} is neither text nor json.")
    return text.lower()


def level(text: str) -> str:
    if text.upper() not in _LEVELS:
        raise ValueError(f"{text!r} is none of {', '.join(_LEVELS)}.")
    return text.upper()
