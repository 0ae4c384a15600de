"""The guardian process: when the worker's pipe closes, it kills what the worker left running."""

import sys

from runs.executors.processes.tree import ProcessTree, leaders_writing_to, sessions_tagged


def main() -> None:
    tags: dict[int, list[str]] = {}
    expected_pipe = 0
    for line in sys.stdin:
        verb, argument, *tag = line.split()
        expected_pipe = int(argument) if verb == "expect" else 0
        if verb == "watch":
            tags[int(argument)] = tag
        elif verb == "forget":
            tags.pop(int(argument), None)
    leaders = set(tags)
    if expected_pipe:  # The worker died between starting a process and naming it.
        leaders |= leaders_writing_to(expected_pipe)
    for leader in leaders:
        ProcessTree(leader).kill()
    for session in sessions_tagged(tag for its in tags.values() for tag in its):
        ProcessTree(session).kill()
