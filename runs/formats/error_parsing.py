"""Reads the class of a task's exception from the error text that is stored for its attempt."""

import re

# A traceback may not reveal the class, because a message can have any number of lines of any text.
CLASS_LABEL = "\n\nException class: "
_CLASS_AFTER_FRAME = re.compile(r'^  File ".*\n(?: .*\n)*([\w.]+)(?::|$)', re.MULTILINE)


def parse_error(text: str) -> tuple[str, str]:
    """Return the dotted path of the exception's class, or an empty string, and the traceback."""
    rest, found, path = text.rpartition(CLASS_LABEL)
    if found and path.split() == [path]:
        return path, rest
    if match := _CLASS_AFTER_FRAME.match(text, text.rfind('\n  File "') + 1):
        return match[1] if "." in match[1] else f"builtins.{match[1]}", text
    return "", text


def class_path(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"
