from runs.executors.processes.tree import ProcessInfo, ProcessTree


def process(pid, parent, session):
    return ProcessInfo(pid, b"S", parent, session, session, 0)


def test_a_session_stays_in_the_family_until_it_ends():
    family, leader = ProcessTree(10), process(10, 2, 10)
    assert len(family.members([leader, process(11, 10, 11), process(12, 2, 12)])) == 2
    assert len(family.members([leader, process(11, 1, 11)])) == 2
    assert family.members([leader]) == [leader]
    assert family.members([leader, process(11, 1, 11)]) == [leader]  # a stranger with the same id
