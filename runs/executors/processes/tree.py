"""Finds and signals a process together with its descendants."""

import os
import signal
from collections.abc import Collection
from contextlib import suppress

from runs.executors.processes.table import ProcessInfo, ProcessTable


class ProcessTree:
    """A session leader and its descendants.

    One process group is not enough: `timeout`, `setsid` and shells with job control make their own.
    Those are found through /proc; where there is none, only the leader's group is used.
    """

    def __init__(self, leader: int) -> None:
        self._leader = leader
        # Sessions are remembered, because the link to one is lost when its leader's parent dies.
        self.sessions = {leader}

    def members(self, table: ProcessTable) -> list[ProcessInfo]:
        """Return those of the table's processes that belong to this tree."""
        # The id of a session that has ended may be reused by an unrelated process.
        self.sessions = {self._leader, *(session for session in self.sessions if session in table.by_session)}
        members, unvisited = [], list(self.sessions)
        while unvisited:
            for member in table.by_session.get(unvisited.pop(), ()):
                members.append(member)
                started = {child.session for child in table.by_parent.get(member.pid, ())} - self.sessions
                self.sessions |= started
                unvisited += started
        return members

    def living_groups(self, table: ProcessTable) -> set[int]:
        if not table.by_session:
            return {self._leader} if group_exists(self._leader) else set()
        return {member.group for member in self.members(table)}

    def send(self, number: signal.Signals, table: ProcessTable) -> bool:
        """Signal every member. Return False if none was left."""
        groups = self.living_groups(table)
        # The leader goes first. If it outlived a child that it waits for, it could go on to report success.
        for group in sorted(groups, key=lambda group: (group != self._leader, group)):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, number)
        return bool(groups)


def kill_trees(trees: Collection[ProcessTree]) -> None:
    # The second round catches a group that was made between the reading and the signal.
    for _ in range(2):
        if trees:
            table = ProcessTable.read()
            trees = [tree for tree in trees if tree.send(signal.SIGKILL, table)]


def group_exists(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except (ProcessLookupError, PermissionError):
        return False
    return True
