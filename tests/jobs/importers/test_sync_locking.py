"""A sync plans without a lock, and checks its plan before it stores it."""

import re

import pytest
from django.contrib.auth.models import Group
from django.db import connection
from django.test.utils import CaptureQueriesContext

from jobs import operations
from jobs.importers.sync import apply
from jobs.models import Job
from tests.jobs.importers.helpers import entry, everything, listed
from tests.support.stepping import history, seconds

LOCKS_OR_WRITES = re.compile(r"^\W*(\d+ times: )?(BEGIN|SAVEPOINT|INSERT|UPDATE|DELETE)|FOR (NO KEY )?UPDATE")


@pytest.fixture
def meanwhile(monkeypatch):
    """`meanwhile(*deeds)` does one of them after each plan is made, and returns the list of plans."""

    def arrange(*deeds):
        plans, left, prepare = [], list(deeds), apply.Prepared

        def prepare_then_interfere(*args):
            plans.append(prepared := prepare(*args))
            if left:
                with monkeypatch.context() as patch:
                    patch.setattr(apply, "Prepared", prepare)
                    left.pop(0)()
            return prepared

        monkeypatch.setattr(apply, "Prepared", prepare_then_interfere)
        return plans

    return arrange


def priorities():
    return dict(Job.objects.values_list("key", "priority"))


def test_a_dry_run_only_reads_and_says_what_the_real_one_does(shell, world):
    shell.sync(listed(entry("edited"), entry("pruned"), entry("restored"), entry("same")))
    operations.cancel(world.caller, Job.objects.get(key="restored").pk)
    world.go(5)
    text = listed(
        entry("edited", depends_on=["new"]),
        entry("new", depends_on=["pruned"]),
        entry("restored"),
        entry("same"),
        entry("elsewhere", team="fresh"),
    )
    flags = ("--prune", "--restore", "restored")
    with CaptureQueriesContext(connection) as queries:
        dry = shell.sync(text, *flags, "--dry-run")
    assert [query["sql"] for query in queries if LOCKS_OR_WRITES.search(query["sql"])] == []
    assert "new depends on pruned, which is cancelled" in dry.err
    assert shell.sync(text, *flags) == (dry.out.replace(" A dry run: nothing was stored.", ""), dry.err)
    assert Job.objects.get(key="elsewhere").team.name == "fresh"


def test_an_export_only_reads(shell):
    shell.sync(listed(entry("a")))
    with CaptureQueriesContext(connection) as queries:
        assert "key: a" in shell.export()
    assert [query["sql"] for query in queries if LOCKS_OR_WRITES.search(query["sql"])] == []


def test_two_syncs_do_not_leave_a_mix_of_their_files(shell, meanwhile):
    shell.sync(listed(entry("a"), entry("b")))
    plans = meanwhile(lambda: shell.sync(listed(entry("a"), entry("b", priority=2))))
    shell.sync(listed(entry("a", priority=1), entry("b")))
    assert (priorities(), len(plans)) == ({"a": 1, "b": 0}, 2)


def test_a_pause_that_comes_in_between_is_kept(shell, world, meanwhile):
    shell.sync(listed(entry("a")))
    meanwhile(lambda: operations.pause(world.caller, Job.objects.get().pk))
    assert "stays paused" in shell.sync(listed(entry("a", priority=1))).out
    assert Job.objects.values_list("status", "priority").get() == ("paused", 1)


@pytest.mark.parametrize("fired", [False, True])
def test_a_fire_time_that_comes_in_between_has_one_run(shell, world, meanwhile, fired):
    grid = {"cron": None, "starts_at": "2027-01-01T00:00:00Z"}
    shell.sync(listed(entry("a", every_seconds=10, **grid)))
    plans = meanwhile(lambda: world.go(15).schedule() if fired else world.go(15))
    shell.sync(listed(entry("a", every_seconds=100, **grid)))
    job = Job.objects.get()
    assert (history(job), seconds(job.next_run_at), len(plans)) == ({10: "waiting"}, 100, 1)


def test_a_key_that_is_taken_in_between_is_refused(shell, world, meanwhile):
    meanwhile(lambda: world.job(10, key="a"))
    assert "To overwrite it, add --adopt" in shell.sync(listed(entry("a"), entry("b")), fails=True)
    assert list(priorities()) == ["a"]


def test_a_cycle_that_is_closed_in_between_is_refused(shell, world, meanwhile):
    shell.sync(listed(entry("a")))
    other, after = world.job(cron="@daily", key="other"), []
    meanwhile(
        lambda: (operations.edit(world.caller, other.pk, {"depends_on": ["a"]}), after.append(everything()))
    )
    assert "a cycle" in shell.sync(listed(entry("a", depends_on=["other"])), fails=True)
    assert [everything()] == after


def test_a_team_that_is_deleted_in_between_is_made_again(shell, meanwhile):
    meanwhile(Group.objects.create(name="sales").delete)
    assert "The team sales is new" in shell.sync(listed(entry("a", team="sales"))).err


def test_edits_that_keep_coming_do_not_starve_a_sync(shell, world, meanwhile):
    shell.sync(listed(entry("a")))
    job = Job.objects.get()
    meanwhile(*(lambda n=n: operations.edit(world.caller, job.pk, {"priority": n}) for n in range(2, 6)))
    shell.sync(listed(entry("a", priority=1)))
    assert priorities() == {"a": 1}


def test_a_job_that_was_pruned_while_paused_catches_up_once_it_is_active_again(shell, world):
    shell.sync(listed(entry("a")))
    operations.pause(world.caller, Job.objects.get().pk)
    shell.sync(listed(), "--prune")
    operations.put(world.caller, "a", entry("a"))
    assert world.go(7500).schedule().work() == [3600, 7200]
