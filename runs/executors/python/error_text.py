"""Formats a task's exception as an attempt's error, and reads the exception's class back from that text."""

import os
import re
import traceback
from types import TracebackType

from runs.executors.output.capture import truncate_error

# A traceback may not reveal the class, because a message can have any number of lines of any text.
_CLASS_LABEL = "\n\nException class: "
_CLASS_AFTER_FRAME = re.compile(r'^  File ".*\n(?: .*\n)*([\w.]+)(?::|$)', re.MULTILINE)


class PlainError(Exception):
    """An error that is reported by its message alone, with no traceback."""


class MissingTask(PlainError):
    """This process's code has no such task."""


class UnstorableResult(PlainError):
    """The task has done its work, so it is not retried: that would only do the work twice."""


def format_error(error: BaseException, *, with_class: bool) -> str:
    """Return the text to store. With `with_class`, `parse_error` is sure to find the class in it."""
    if isinstance(error, PlainError):
        return truncate_error(str(error))
    text = format_traceback(error)
    if isinstance(error, SystemExit):
        text = f"The task called sys.exit({error.code!r}) instead of returning.\n{text}"
    plain, path = truncate_error(text), class_path(type(error))
    # People read this too, so the class is added only where the traceback does not give it.
    if with_class and parse_error(plain) != (path, plain):
        return truncate_error(text + _CLASS_LABEL + path)
    return plain


def parse_error(text: str) -> tuple[str, str]:
    """Return the dotted path of the exception's class, or an empty string, and the traceback."""
    rest, found, path = text.rpartition(_CLASS_LABEL)
    if found and path.split() == [path]:
        return path, rest
    if match := _CLASS_AFTER_FRAME.match(text, text.rfind('\n  File "') + 1):
        return match[1] if "." in match[1] else f"builtins.{match[1]}", text
    return "", text


def class_path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def format_traceback(error: BaseException) -> str:
    """Return the traceback, without the frames that called the task."""
    return "".join(traceback.format_exception(type(error), error, _task_frames(error))).removesuffix("\n")


def format_frames(error: BaseException) -> str:
    """Return the task's frames at which the error was raised."""
    frames = traceback.extract_tb(error.__traceback__)
    return "".join(
        traceback.format_list([each for each in frames if not _is_executor_code(each.filename)])
    ).rstrip()


def _task_frames(error: BaseException) -> TracebackType | None:
    frames = error.__traceback__
    while frames and _is_executor_code(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    return frames


def _is_executor_code(filename: str) -> bool:
    return filename.startswith(os.path.dirname(__file__) + os.sep)
