"""Formats a task's exception as an attempt's error."""

import os
import traceback

from runs.executors.output.capture import truncate_error
from runs.formats.error_parsing import CLASS_LABEL, class_path, parse_error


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
        return truncate_error(text + CLASS_LABEL + path)
    return plain


def format_traceback(error: BaseException) -> str:
    """Return the traceback, without the frames that called the task."""
    frames = error.__traceback__
    while frames and _is_ours(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).removesuffix("\n")


def format_frames(error: BaseException) -> str:
    """Return the task's frames at which the error was raised."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_ours(frame.filename)]
    return "".join(traceback.format_list(frames)).rstrip()


def _is_ours(filename: str) -> bool:
    return os.path.dirname(filename) == os.path.dirname(__file__)
