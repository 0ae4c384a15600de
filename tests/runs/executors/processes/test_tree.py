from runs.executors.processes.tree import ProcessInfo, ProcessTree


def process(pid, parent, session):
    return ProcessInfo(pid, b"S", parent, session, session, 0)


def test_a_session_stays_in_the_tree_until_it_ends():
    tree, leader = ProcessTree(10), process(10, 2, 10)
    assert len(tree.members([leader, process(11, 10, 11), process(12, 2, 12)])) == 2
    assert len(tree.members([leader, process(11, 1, 11)])) == 2
    assert tree.members([leader]) == [leader]
    assert tree.members([leader, process(11, 1, 11)]) == [leader]  # An unrelated process reuses the id.
