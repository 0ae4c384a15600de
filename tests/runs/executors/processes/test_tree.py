from runs.executors.processes.table import ProcessInfo, ProcessTable
from runs.executors.processes.tree import ProcessTree


def process(pid, parent, session):
    return ProcessInfo(pid, b"S", parent, session, session, 0)


def test_a_session_stays_in_the_tree_until_it_ends():
    tree, leader = ProcessTree(10), process(10, 2, 10)

    def members(*others):
        return sorted(member.pid for member in tree.members(ProcessTable([leader, *others])))

    assert members(process(11, 10, 11), process(12, 2, 12), process(13, 11, 13)) == [10, 11, 13]
    assert members(process(11, 1, 11)) == [10, 11]
    assert members() == [10]
    assert members(process(11, 1, 11)) == [10]  # An unrelated process reuses the id.
