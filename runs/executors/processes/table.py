"""Reads the machine's processes from /proc. One reading can serve any number of process trees."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

# A daemon leaves its session and loses its parent, but keeps its environment. Each child has its own tag.
TAG_VARIABLE = "TICKBOOK_PROCESS_TAG"


class ProcessInfo(NamedTuple):
    pid: int
    state: bytes
    parent: int
    group: int
    session: int
    resident_pages: int


class ProcessTable:
    """The living processes at one moment. It is empty if /proc cannot be read."""

    def __init__(self, processes: Iterable[ProcessInfo]) -> None:
        self.by_session: dict[int, list[ProcessInfo]] = {}
        self.by_parent: dict[int, list[ProcessInfo]] = {}
        for process in processes:
            self.by_session.setdefault(process.session, []).append(process)
            self.by_parent.setdefault(process.parent, []).append(process)

    @classmethod
    def read(cls) -> "ProcessTable":
        return cls(living_processes())

    def sessions_tagged(self, tag: str) -> set[int]:
        """Return the sessions of the processes that were started with this value of TAG_VARIABLE."""
        return self._sessions_by_tag[f"{TAG_VARIABLE}={tag}".encode()]

    def leaders_writing_to(self, pipe_inode: int) -> set[int]:
        """Return the session leaders that have this pipe as their standard output or error."""
        return self._leaders_by_output[f"pipe:[{pipe_inode}]"]

    @cached_property
    def _sessions_by_tag(self) -> dict[bytes, set[int]]:
        sessions, prefix = defaultdict(set), f"{TAG_VARIABLE}=".encode()
        for session, members in self.by_session.items():
            with suppress(OSError), open(f"/proc/{members[-1].pid}/environ", "rb", buffering=0) as file:
                for variable in file.read().split(b"\0"):
                    if variable.startswith(prefix):
                        sessions[variable].add(session)
        return sessions

    @cached_property
    def _leaders_by_output(self) -> dict[str, set[int]]:
        leaders = defaultdict(set)
        for session, members in self.by_session.items():
            if any(member.pid == session for member in members):
                for output in _outputs_of(session):
                    leaders[output].add(session)
        return leaders


def writes_to(pid: int, pipe_inode: int) -> bool:
    """Return whether the process has this pipe as its standard output or error."""
    return f"pipe:[{pipe_inode}]" in _outputs_of(pid)


def _outputs_of(pid: int) -> Iterator[str]:
    for fd in (1, 2):
        with suppress(OSError):
            yield os.readlink(f"/proc/{pid}/fd/{fd}")


def living_processes() -> list[ProcessInfo]:
    """Return every process in /proc but the zombies."""
    try:
        names = os.listdir("/proc")
    except OSError:  # This system has none, or this process may open no more files.
        return []
    processes = []
    for name in names:
        if not name.isdigit():
            continue
        try:
            with open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                fields = file.read(1024).rpartition(b")")[2].split()
            state, parent, group, session, threads, resident = (fields[at] for at in (0, 1, 2, 3, 17, 21))
        except (OSError, IndexError):  # The process has just exited.
            continue
        # A process whose first thread has ended looks like a zombie while its other threads run.
        if state not in (b"Z", b"X") or int(threads) > 1:
            processes.append(ProcessInfo(int(name), state, *map(int, (parent, group, session, resident))))
    return processes
