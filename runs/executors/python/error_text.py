"""The text of a task's error. If it was enqueued, `parse_error` finds the class of the exception in it again."""

import os
import re
import traceback
from types import TracebackType

from runs.executors.output.capture import truncate_error

# A traceback does not say it for certain: a message may have any number of lines, and say anything.
_CLASS = "\n\nException class: "
_AFTER_FRAME = re.compile(r'^  File ".*\n(?: .*\n)*([\w.]+)(?::|$)', re.MULTILINE)


class Failure(Exception):
    """Its message says it all, with no traceback."""


class MissingTask(Failure):
    """This process's code has no such task."""


class UnstorableResult(Failure):
    """The task has done its work, so another attempt would only do it twice."""


def format_error(error: BaseException, *, with_class: bool) -> str:
    if isinstance(error, Failure):
        return truncate_error(str(error))
    text = format_traceback(error)
    if isinstance(error, SystemExit):
        text = f"The task called sys.exit({error.code!r}) instead of returning.\n{text}"
    plain, path = truncate_error(text), path_of(type(error))
    # People read this too, so the class is added only where the traceback does not give it.
    return (
        truncate_error(text + _CLASS + path) if with_class and parse_error(plain) != (path, plain) else plain
    )


def parse_error(text: str) -> tuple[str, str]:
    """The path of the class, if the text names one, and the rest."""
    rest, found, path = text.rpartition(_CLASS)
    if found and path.split() == [path]:
        return path, rest
    name = _AFTER_FRAME.match(text, text.rfind('\n  File "') + 1)
    return ("" if not name else name[1] if "." in name[1] else f"builtins.{name[1]}"), text


def path_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def format_traceback(error: BaseException) -> str:
    """Format the error, without the frames that called the task."""
    return "".join(traceback.format_exception(type(error), error, _task_frames(error))).removesuffix("\n")


def frames_of(error: BaseException) -> str:
    """Return the lines of the task at which the error was raised."""
    frames = traceback.extract_tb(error.__traceback__)
    return "".join(traceback.format_list([each for each in frames if not _is_ours(each.filename)])).rstrip()


def _task_frames(error: BaseException) -> TracebackType | None:
    frames = error.__traceback__
    while frames and _is_ours(frames.tb_frame.f_code.co_filename):
        frames = frames.tb_next
    return frames


def _is_ours(filename: str) -> bool:
    return os.path.dirname(filename) == os.path.dirname(__file__)
