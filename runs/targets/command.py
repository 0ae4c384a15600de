"""The fields of a command target."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from runs import context
from runs.targets.base import TargetField, TargetKind, clean_string_mapping, require

MAX_ARGUMENT_BYTES = 100_000  # Linux refuses a single argument or variable above 128 KiB.
CRONS = ("debian", "cronie", "busybox")
# Directory services put . @ and backslashes in user names.
USER_NAME = re.compile(r"\A[A-Za-z0-9_][A-Za-z0-9_.@\\-]{0,98}\$?\Z")
USER_NAME_RULE = "Give the name of a Unix user, such as www-data."

_TOO_LONG = f"A string may have at most {MAX_ARGUMENT_BYTES:,} bytes."


def _clean_command(value: Any) -> Any:
    words = value if isinstance(value, list) else [value]
    require(all(isinstance(word, str) for word in words), "Give a string, or a list of strings.")
    require(words and words[0].strip(), "Say what to run.")
    require(all(len(word.encode()) <= MAX_ARGUMENT_BYTES for word in words), _TOO_LONG)
    return value


def _clean_stdin(value: Any) -> Any:
    require(value is None or isinstance(value, str), "Give a string, or null.")
    return value


def _clean_env(value: Any) -> Any:
    env = clean_string_mapping(value)
    for name, text in env.items():
        require(name and "=" not in name, f"{name[:50]!r} is not a variable name.")
        require(name not in context.VARIABLES, f"Leave out {name}: Tickbook sets it.")
        require(len((name + text).encode()) <= MAX_ARGUMENT_BYTES, _TOO_LONG)
    return env


def _clean_cwd(value: Any) -> Any:
    if value is not None:
        require(isinstance(value, str) and value.startswith("/"), "Give an absolute path, or null.")
        require(len(value.encode()) <= MAX_ARGUMENT_BYTES, _TOO_LONG)
    return value


def _clean_user(value: Any) -> Any:
    require(value is None or (isinstance(value, str) and USER_NAME.match(value)), USER_NAME_RULE)
    return value


def _clean_cron_env(value: Any) -> Any:
    require(value is None or value in CRONS, f"Give null, or one of: {', '.join(CRONS)}.")
    return value


def _summarize(target: Mapping[str, Any]) -> str:
    command = target["command"]
    return command if isinstance(command, str) else shlex.join(command)


KIND = TargetKind(
    fields={
        "command": TargetField(_clean_command),
        "stdin": TargetField(_clean_stdin, None),
        "env": TargetField(_clean_env, {}),
        "cwd": TargetField(_clean_cwd, None),
        "user": TargetField(_clean_user, None),
        "cron_env": TargetField(_clean_cron_env, None),
    },
    summarize=_summarize,
    secret_fields=("env",),
)
