"""Finds and signals a process together with its descendants."""

import os
import signal
from collections.abc import Iterable, Sequence
from contextlib import suppress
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


class ProcessTree:
    """A session leader and its descendants.

    One process group is not enough: `timeout`, `setsid` and shells with job control make their own.
    Those are found through /proc; where there is none, only the leader's group is used.
    """

    def __init__(self, leader: int) -> None:
        self._leader = leader
        # Sessions are remembered, because the link to one is lost when its leader's parent dies.
        self.sessions = {leader}

    def members(self, processes: Sequence[ProcessInfo]) -> list[ProcessInfo]:
        """Return those of the processes that belong to this tree."""
        # The id of a session that has ended may be reused by an unrelated process.
        self.sessions &= {self._leader, *(process.session for process in processes)}
        while True:
            members = {process.pid: process for process in processes if process.session in self.sessions}
            sessions = {process.session for process in processes if process.parent in members}
            if sessions <= self.sessions:
                return list(members.values())
            self.sessions |= sessions

    def living_groups(self) -> set[int]:
        if not os.path.exists("/proc/self/stat"):
            return {self._leader} if group_exists(self._leader) else set()
        return {member.group for member in self.members(living_processes())}

    def send(self, number: signal.Signals) -> bool:
        """Signal every member. Return False if none was left."""
        groups = self.living_groups()
        # The leader goes first. If it outlived a child that it waits for, it could go on to report success.
        for group in sorted(groups, key=lambda group: (group != self._leader, group)):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
        return bool(groups)

    def kill(self) -> None:
        # The second round catches a group that was made between the scan and the signal.
        if self.send(signal.SIGKILL):
            self.send(signal.SIGKILL)


def group_exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def writes_to(pid: int, pipe_inode: int) -> bool:
    """Return whether the process has this pipe as its standard output or error."""
    for fd in (1, 2):
        with suppress(OSError):
            if os.readlink(f"/proc/{pid}/fd/{fd}") == f"pipe:[{pipe_inode}]":
                return True
    return False


def leaders_writing_to(pipe_inode: int) -> set[int]:
    leaders = (process.pid for process in living_processes() if process.pid == process.session)
    return {pid for pid in leaders if writes_to(pid, pipe_inode)}


def sessions_tagged(tags: Iterable[str]) -> set[int]:
    """Return the sessions of the processes that were started with one of these values of TAG_VARIABLE."""
    wanted, sessions = {f"{TAG_VARIABLE}={tag}".encode() for tag in tags}, set()
    for session, pid in {process.session: process.pid for process in living_processes()}.items():
        with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            if wanted.intersection(file.read().split(b"\0")):
                sessions.add(session)
    return sessions


def living_processes() -> list[ProcessInfo]:
    """Return every process in /proc but the zombies."""
    processes = []
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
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
