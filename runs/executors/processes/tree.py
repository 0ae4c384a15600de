"""Finds and signals all that a process has started. The guardian uses this, so it imports no Django."""

import os
import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

# A daemon leaves its session and loses its parent, but keeps its environment. Each command has its own value.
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
    Those are found through /proc; where there is none, the leader's group stands for the family.
    """

    def __init__(self, leader: int) -> None:
        self._leader = leader
        # Remembered, because the link to a session is lost once its parent has died.
        self._sessions = {leader}

    def add_sessions(self, leaders: Iterable[int]) -> None:
        self._sessions.update(leaders)

    def members(self, processes: Sequence[ProcessInfo]) -> list[ProcessInfo]:
        """Return those of the processes that belong to this family."""
        # The id of a session that has ended may be given to a stranger.
        self._sessions &= {self._leader, *(process.session for process in processes)}
        while True:
            members = {process.pid: process for process in processes if process.session in self._sessions}
            sessions = {process.session for process in processes if process.parent in members}
            if sessions <= self._sessions:
                return list(members.values())
            self._sessions |= sessions

    def living_groups(self) -> set[int]:
        if not os.path.exists("/proc/self/stat"):
            return {self._leader} if group_exists(self._leader) else set()
        return {member.group for member in self.members(living_processes())}

    def send(self, number: signal.Signals) -> bool:
        """Signal every member. False if none was left."""
        groups = self.living_groups()
        # The leader first. If it outlived a child that it waits for, it could go on and report success.
        for group in sorted(groups, key=lambda group: (group != self._leader, group)):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
        return bool(groups)

    def kill(self) -> None:
        # Again, for a group that was made between the look and the signal.
        if self.send(signal.SIGKILL):
            self.send(signal.SIGKILL)


def group_exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def leaders_writing_to(pipe_inode: int) -> set[int]:
    """The session leaders that have this pipe as standard output or error."""
    leaders = set()
    for pid in (process.pid for process in _living() if process.pid == process.session):
        for fd in (1, 2):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/fd/{fd}") == f"pipe:[{pipe_inode}]":
                    leaders.add(pid)
    return leaders


def sessions_tagged(tags: Iterable[str]) -> set[int]:
    """Return the sessions of the processes that were started with one of these values of TAG_VARIABLE."""
    wanted, sessions = {f"{TAG_VARIABLE}={tag}".encode() for tag in tags}, set()
    for session, pid in {process.session: process.pid for process in _living()}.items():
        with suppress(OSError), open(f"/proc/{pid}/environ", "rb") as file:
            if wanted.intersection(file.read().split(b"\0")):
                sessions.add(session)
    return sessions


def living_processes() -> list[ProcessInfo]:
    """Return every process in /proc but the zombies."""
    return list(_living())


def _living() -> Iterator[ProcessInfo]:
    for name in os.listdir("/proc") if os.path.isdir("/proc") else ():
        if not name.isdigit():
            continue
        try:
            with open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                fields = file.read(1024).rpartition(b")")[2].split()
            state, parent, group, session, threads, resident = (fields[at] for at in (0, 1, 2, 3, 17, 21))
        except (OSError, IndexError):  # It has just gone.
            continue
        # A process whose first thread has ended looks like a zombie while its other threads run.
        if state not in (b"Z", b"X") or int(threads) > 1:
            yield ProcessInfo(int(name), state, int(parent), int(group), int(session), int(resident))
