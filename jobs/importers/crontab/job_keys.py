"""Gives each line of a crontab the key of its job, so that an edited line keeps that job."""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Mapping, Sequence
from hashlib import blake2b
from typing import Any

from jobs.importers.crontab.imported_jobs import EarlierJob
from jobs.importers.crontab.parser import Entry
from jobs.importers.specs import JobSpec
from runs.targets.redaction import redact_text

# A line takes the first earlier job that agrees with it in all of these, from the closest match down.
# "digest" finds an unchanged line that is now read differently, as under another --dialect.
_MATCHES = (
    ("cron", "command", "stdin", "user", "env"),
    ("cron", "command", "stdin", "user"),
    ("digest",),
    ("cron", "command", "stdin"),
    ("command", "stdin", "user", "env"),
    ("command", "stdin", "user"),
    ("command", "stdin"),
    ("command",),
    ("cron", "redacted command", "stdin", "user"),
)


def assign_keys(set_name: str, lines: Sequence[tuple[Entry, JobSpec]], earlier: Sequence[EarlierJob]) -> None:
    """Set the key of each line's job: that of the earlier job that it matches, or else a new one."""
    unmatched = list(lines)
    # A job whose line was removed comes back only if no job of the last import is the line's.
    for removed in (False, True):
        free = {job.key: job for job in earlier if job.removed == removed}
        for parts in _MATCHES:
            if free and unmatched:
                unmatched = _match(unmatched, free, parts)
    taken, occurrences = {job.key for job in earlier}, Counter[str]()
    for entry, wish in unmatched:
        # Viewers can read a key, so a password must not be guessable from it.
        key = base = f"{set_name}:{_digest(redact_text(entry.content))}"
        while key in taken:
            occurrences[base] += 1
            key = f"{base}.{occurrences[base] + 1}"
        taken.add(key)
        wish.definition["key"] = key


def _match(
    lines: Sequence[tuple[Entry, JobSpec]], free: dict[str, EarlierJob], parts: tuple[str, ...]
) -> list[tuple[Entry, JobSpec]]:
    """Pair lines with jobs in order, and remove those jobs from `free`. Return the lines that are left."""
    waiting = defaultdict[Hashable, deque[str]](deque)
    for key, job in free.items():
        digest = key.rpartition(":")[2].partition(".")[0]
        waiting[job.team, _signature(job.definition, digest, parts)].append(key)
    left = []
    for entry, wish in lines:
        # An earlier release made the digest of the whole line.
        texts = (entry.content, redact_text(entry.content)) if "digest" in parts else ("",)
        signatures = (_signature(wish.definition, text and _digest(text), parts) for text in texts)
        if keys := next(filter(None, (waiting.get((wish.team, found)) for found in signatures)), None):
            wish.definition["key"] = free.pop(keys.popleft()).key
        else:
            left.append((entry, wish))
    return left


def _signature(definition: Mapping[str, Any], digest: str, parts: tuple[str, ...]) -> tuple[str, ...]:
    values = {**definition["target"], "cron": definition["cron"], "digest": digest}
    if "redacted command" in parts:
        values["redacted command"] = redact_text(str(values["command"]))
    return tuple(repr(values[part]) for part in parts)


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=6).hexdigest()
