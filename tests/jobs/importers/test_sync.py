import pytest

from jobs import operations
from jobs.models import AuditEvent, Job, JobSetMember
from runs.access.callers import Caller
from runs.models import Run
from tests.jobs.importers.helpers import DAY, entry, everything, job, listed, statuses
from tests.support.stepping import at, history

A, B = entry("a"), entry("b")


def operator(world):
    return Caller("operator", world.now)


def test_repeating_changes_nothing(shell, world):
    text = listed(entry("after", depends_on=["a", "i"]), A, entry("i", every_seconds=7, team="default"))
    assert "3 created" in shell.sync(text).out
    before = everything()
    world.go(5)
    assert shell.sync(text, "--prune") == ("Set shop: 3 unchanged.\n", "")
    assert everything() == before


def test_a_dry_run_tells_what_applying_does_and_stores_nothing(shell):
    shell.sync(listed(A, B))
    before, text = everything(), listed(entry("a", priority=2), entry("c", team="new"))
    dry = shell.sync(text, "--prune", "--dry-run")
    assert everything() == before
    assert dry.out.replace(" A dry run: nothing was stored.", "") == shell.sync(text, "--prune").out
    assert dry.out.splitlines()[:4] == [
        "updated    a (line 2): next at 2027-01-01T01:00:00Z",
        "    priority: 0 -> 2 (changed in the file)",
        "created    c (line 3): next at 2027-01-01T01:00:00Z",
        "cancelled  b: no longer in the file",
    ]


def test_drift_is_told_from_a_change_to_the_file(shell, world):
    shell.sync(listed(A))
    target = {"type": "http", "url": "https://example.com/other"}
    operations.edit(operator(world.go(60)), job("a").pk, {"target": target, "priority": 1})
    said = shell.sync(listed(entry("a", queue="q", priority=2)))
    drift = "drift: changed by operator at 2027-01-01T00:01:00Z"
    assert said.out.splitlines()[1:4] == [
        f'    target.url: "https://example.com/other" -> "https://example.com/hook" ({drift})',
        '    queue: "default" -> "q" (changed in the file)',
        f"    priority: 1 -> 2 (changed in the file; {drift})",
    ]
    assert "Drift" in said.err
    assert job("a").target["url"] == "https://example.com/hook"
    assert AuditEvent.objects.latest("id").reason == "sync_jobs --set shop"


def test_a_change_that_the_file_takes_over_is_no_longer_drift(shell, world):
    shell.sync(listed(A))
    operations.edit(operator(world), job("a").pk, {"priority": 1})
    assert "1 unchanged" in shell.sync(listed(entry("a", priority=1))).out
    assert "drift" not in shell.sync(listed(entry("a", priority=2))).out


def test_a_job_whose_key_was_changed_is_not_made_twice(shell, world):
    text = listed(A, entry("b", depends_on=["a"]))
    shell.sync(text)
    operations.edit(operator(world), job("a").pk, {"key": "renamed"})
    assert 'key: "renamed" -> "a" (drift' in shell.sync(text).out
    assert statuses() == {"a": "active", "b": "active"}


def test_a_pause_and_a_due_fire_time_are_kept(shell, world):
    shell.sync(listed(A, B))
    operations.pause(operator(world), job("a").pk, reason="Maintenance")
    world.go(3610)
    out = shell.sync(listed(entry("a", cron="5 * * * *"), entry("b", cron="5 * * * *"))).out
    assert "a (line 2): stays paused" in out
    assert (job("a").status, job("a").pause_reason, job("a").cron) == ("paused", "Maintenance", "5 * * * *")
    assert world.go(3900).schedule().work() == [3900, 3600]  # on time, then missed


def test_an_operators_cancel_is_reported_and_stands_until_restored(shell, world):
    shell.sync(listed(A))
    operations.cancel(operator(world), job("a").pk)
    text, before = listed(entry("a", priority=1)), everything()
    out = shell.sync(text).out
    assert "cancelled by operator at 2027-01-01T00:00:00Z. To bring it back, add --restore a" in out
    assert everything() == before
    shell.sync(listed(), "--prune")
    shell.sync(text)
    assert statuses() == {"a": "cancelled"}
    assert "no job with the key typo" in shell.sync(text, "--restore=typo", fails=True)
    assert "1 restored" in shell.sync(text, "--restore=a").out
    assert (job("a").status, job("a").priority) == ("active", 1)


def test_a_pruned_job_comes_back_as_it_was(shell, world):
    shell.sync(listed(A, B))
    operations.pause(operator(world), job("b").pk)
    shell.sync(listed(), "--prune")
    assert statuses() == {"a": "cancelled", "b": "cancelled"}
    shell.sync(listed(A, B))
    assert statuses() == {"a": "active", "b": "paused"}
    operations.cancel(operator(world), job("a").pk)
    shell.sync(listed(A, B))
    assert job("a").status == "cancelled"


def test_pruning_cancels_as_an_operator_does(shell, world):
    shell.sync(listed(entry("waiting", cron="1 * * * *"), entry("due", cron="2 * * * *"), entry("idle")))
    world.go(60).schedule().go(125)
    shell.sync(listed(), "--prune")
    assert [history(job(key)) for key in ("waiting", "due", "idle")] == [
        {60: "cancelled cancelled"},
        {120: "skipped cancelled"},
        {},
    ]
    assert set(Job.objects.values_list("status", "next_run_at")) == {("cancelled", None)}
    assert AuditEvent.objects.filter(action="cancelled").count() == 3


def test_prune_touches_only_its_own_set(shell, world):
    world.job(every=10, key="by-hand")
    shell.sync(listed(B), set="other")
    shell.sync(listed(A))
    world.job(key="follower", depends_on=["a"])
    assert "follower depends on a, which is cancelled" in shell.sync(listed(), "--prune").err
    assert statuses() == {"by-hand": "active", "b": "active", "a": "cancelled", "follower": "active"}


@pytest.mark.parametrize("text", ["", "# nothing\n", "jobs:\n", "---\n"])
def test_an_empty_file_prunes_nothing(shell, text):
    shell.sync(listed(A))
    assert "write `jobs: []`" in shell.sync(text, "--prune", fails=True)


def test_another_sets_job_is_refused_unless_taken(shell):
    shell.sync(listed(A), set="other")
    assert "jobs.yaml:2: key: " in shell.sync(listed(A), "--adopt", fails=True)
    assert "no set typo" in shell.sync(listed(A), "--take-from=typo", fails=True)
    shell.sync(listed(A), "--take-from=other")
    shell.sync(listed(), "--prune", set="other")
    assert (job("a").status, job("a").membership.set_name) == ("active", "shop")


def test_a_job_in_no_set_is_overwritten_only_when_asked(shell, world):
    operations.put_many(world.caller, [A, B])
    text = listed(A, entry("b", priority=1))
    assert "is in no set, and differs in priority" in shell.sync(text, fails=True)
    assert not JobSetMember.objects.exists()
    assert "1 updated, 1 unchanged" in shell.sync(text, "--adopt").out
    assert JobSetMember.objects.count() == 2


def test_an_unrelated_file_cannot_take_the_other_commands_set(shell):
    shell.crontab("@daily x\n", set="one")
    shell.sync(listed(A), set="two")
    assert "kept by import_crontab" in shell.sync(listed(B), "--prune", set="one", fails=True)
    assert "kept by sync_jobs" in shell.crontab("@daily x\n", "--prune", set="two", fails=True)


def test_dependencies_may_point_ahead_or_outside_and_be_turned_round(shell, world):
    outside = world.job(every=10, key="outside")
    world.go(10).schedule()
    shell.sync(listed(entry("b", depends_on=["a"]), entry("a", depends_on=["outside"])))
    for _ in range(3):
        world.work()
        world.schedule()
    assert [history(each) for each in (outside, job("a"), job("b"))] == [{10: "succeeded"}] * 3
    shell.sync(listed(entry("a", depends_on=["b", "c"]), B, entry("c")))
    assert (job("a").depends_on, job("b").depends_on) == ([job("b").pk, job("c").pk], [])


def test_a_cycle_through_a_job_outside_the_file_is_refused(shell, world):
    shell.sync(listed(A))
    world.job(key="outside", depends_on=["a"])
    assert "cycle" in shell.sync(listed(entry("a", depends_on=["outside"])), fails=True)


def test_a_run_at_runs_once_whatever_becomes_of_its_job(shell, world, settings):
    text = listed(entry("kept", run_at=at(10)), entry("deleted", run_at=at(10)))
    shell.sync(text)
    assert world.go(10).schedule().work() == [10, 10]
    operations.delete(operator(world), job("deleted").pk)
    shell.sync(listed(), "--prune")
    shell.sync(text)
    assert world.go(20).schedule().work() == []
    world.go(31 * DAY).schedule().schedule()
    assert not Job.objects.exists()
    for settings.TICKBOOK_RETENTION_DAYS in (30, 90):
        assert "2 left alone" in shell.sync(text).out
    assert not Job.objects.exists()


def test_a_run_at_does_not_run_again_under_a_new_key(shell, world):
    shell.sync(listed(entry("a", run_at=at(10))))
    assert world.go(10).schedule().work() == [10]
    shell.sync(listed(entry("renamed", run_at=at(10))), "--prune")
    assert world.go(20).schedule().work() == []


def test_a_cancel_stands_after_retention_has_removed_the_job(shell, world):
    text = listed(entry("a", run_at=at(100 * DAY)))
    shell.sync(text)
    operations.cancel(operator(world), job("a").pk)
    world.go(31 * DAY).schedule()
    assert "--restore a" in shell.sync(text).out
    assert not Job.objects.exists()
    shell.sync(text, "--restore=a")
    assert statuses() == {"a": "active"}


def test_a_pruned_run_at_returns_after_retention_has_removed_the_job(shell, world):
    text = listed(entry("a", run_at=at(100 * DAY)))
    shell.sync(text)
    shell.sync(listed(), "--prune")
    world.go(31 * DAY).schedule()
    assert "1 created" in shell.sync(text).out


def test_times_that_are_over_neither_run_nor_fail(shell, world):
    text = listed(
        entry("old", run_at=at(-400 * DAY)),
        entry("ended", ends_at=at(-DAY)),
        entry("ending", ends_at=at(10)),
        entry("interval", every_seconds=60, ends_at=at(-DAY)),
        entry("after", depends_on=["old"]),
    )
    shell.sync(text)
    assert statuses() == dict.fromkeys(("old", "ended", "ending", "interval"), "completed") | {
        "after": "active"
    }
    assert "5 unchanged" in shell.sync(text).out
    world.go(40 * DAY).schedule()
    assert "5 unchanged" in shell.sync(text).out
    assert not Run.objects.exists()


def test_a_new_run_at_just_past_follows_its_misfire_policy(shell, world):
    shell.sync(listed(entry("a", run_at=at(-600)), entry("b", run_at=at(-500), misfire="skip")))
    assert world.schedule().work() == [-600]
    shell.sync(listed(entry("a", run_at=at(30))))
    assert world.go(30).schedule().work() == [30]


def test_a_run_at_that_an_operator_put_off_is_not_moved_into_the_past(shell, world):
    shell.sync(listed(entry("a", run_at=at(10))))
    operations.edit(operator(world), job("a").pk, {"run_at": at(DAY)})
    world.go(60)
    assert "keeps its schedule" in shell.sync(listed(entry("a", run_at=at(10), priority=1))).out
    assert (job("a").run_at, job("a").priority) == (at(DAY), 1)


def test_a_job_that_changes_while_the_plan_is_made_is_looked_at_again(shell, world, monkeypatch):
    shell.sync(listed(A))
    hold = operations.JobBatch.hold

    def after_a_cancel(batch, seen):
        operations.cancel(operator(world), job("a").pk)
        return hold(batch, seen)

    monkeypatch.setattr(operations.JobBatch, "hold", after_a_cancel)
    assert "1 left alone" in shell.sync(listed(entry("a", priority=1))).out
    assert job("a").status == "cancelled"


def test_a_large_file_is_atomic_shows_progress_and_takes_few_queries(shell, queries):
    count = operations.MAX_BULK_JOBS + 1
    jobs = [entry("0"), *(entry(str(n), depends_on=["0"]) for n in range(1, count))]
    last = entry("last", target={"type": "python", "task": "no.such.task"})
    assert f"jobs.yaml:{count + 2}: target.task" in shell.sync(listed(*jobs, last), fails=True)
    assert not Job.objects.exists()
    with queries() as seen:
        said = shell.sync(listed(*jobs))
        assert shell.export().count("- key:") == Job.objects.count() == count
        assert "5,001 cancelled" in shell.sync(listed(), "--prune").out
    assert "Creating jobs: 5,001 of 5,001\n" in said.err
    # SQLite gives the id of one row at a time.
    assert sum('INSERT INTO "tickbook_jobs_job"' not in sql for sql, _ in seen) < 300


def named(name, **fields):
    return entry(None, name=name, **fields)


def test_a_job_without_a_key_is_known_by_its_name_in_its_set(shell, world):
    by_hand = world.job(every=10, name="Nightly backup")
    text = listed(named("Nightly backup"), named("a b", depends_on=["a"]), A)
    assert "created    Nightly backup (line 2)" in shell.sync(text).out
    assert "1 created" in shell.sync(listed(named("Nightly backup")), set="other").out
    before = everything()
    assert shell.sync(text, "--prune") == ("Set shop: 3 unchanged.\n", "")
    assert everything() == before
    own = Job.objects.get(membership__set_name="shop", name="Nightly backup")
    operations.edit(operator(world), own.pk, {"name": "Renamed"})
    assert 'name: "Renamed" -> "Nightly backup" (drift' in shell.sync(text).out
    assert f"cancelled  Nightly backup (job {own.pk}): no" in shell.sync(listed(A), "--prune").out
    assert "2 restored" in shell.sync(text).out
    operations.cancel(operator(world), own.pk)
    assert "add --restore 'Nightly backup'" in shell.sync(text).out
    assert "1 restored" in shell.sync(text, "--restore=Nightly backup").out
    assert Job.objects.count() == 5
    assert Job.objects.get(pk=by_hand.pk).version == by_hand.version


def test_a_named_job_stays_one_job_through_an_export_a_move_and_a_new_key(shell):
    text = listed(named("Nightly backup"))
    shell.sync(text)
    for same in (shell.export(), text):
        assert "1 unchanged" in shell.sync(same).out
    assert "moves here" in shell.sync(text, "--take-from=shop", set="other").out
    assert "1 updated" in shell.sync(listed(entry("backup", name="Nightly backup")), set="other").out
    assert statuses() == {"backup": "active"}
    assert Job.objects.count() == 1


def test_a_name_is_not_taken_for_another_jobs_key(shell, world):
    keyed = world.job(every=10, key="backup")
    assert "2 created" in shell.sync(listed(named("backup"), entry("b", depends_on=["backup"]))).out
    assert job("b").depends_on == [keyed.pk]


def test_two_jobs_without_keys_cannot_share_a_name(shell):
    error = shell.sync(listed(named("Backup"), named("Backup", priority=1)), fails=True)
    assert error == "jobs.yaml:3: name: The job on line 2 has it too. Give each a key of its own."


def test_a_job_shows_its_set_in_the_terminal(shell):
    shell.sync(listed(A))
    assert ["Set", "shop"] in map(str.split, shell.run("job", "show", "a").out.splitlines())


def test_a_name_is_the_same_however_its_accents_are_stored(shell):
    shell.sync(listed(named("Caf\u00e9")))
    assert "Set shop: 1 updated." in shell.sync(listed(named("Cafe\u0301"))).out
