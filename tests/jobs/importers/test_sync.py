import pytest

from jobs import operations
from jobs.models import AuditEvent, Job, JobSetMember
from runs.access.callers import Caller
from runs.models import Run
from tests.jobs.importers.helpers import DAY, database_snapshot, job, job_fields, statuses, yaml_file
from tests.support.stepping import at, history

A, B = job_fields("a"), job_fields("b")


def operator(world):
    return Caller("operator", world.now)


def test_a_repeated_sync_changes_nothing(shell, world):
    text = yaml_file(
        job_fields("after", depends_on=["a", "i"]), A, job_fields("i", every_seconds=7, team="default")
    )
    assert "3 created" in shell.sync(text).out
    before = database_snapshot()
    world.go(5)
    assert shell.sync(text, "--prune") == ("Set shop: 3 unchanged.\n", "")
    assert database_snapshot() == before


def test_a_dry_run_prints_the_real_plan_and_stores_nothing(shell):
    shell.sync(yaml_file(A, B))
    before, text = database_snapshot(), yaml_file(job_fields("a", priority=2), job_fields("c", team="new"))
    dry = shell.sync(text, "--prune", "--dry-run")
    assert database_snapshot() == before
    assert dry.out.replace(" Dry run: nothing was stored.", "") == shell.sync(text, "--prune").out
    assert dry.out.splitlines()[:4] == [
        "updated    a (line 2): next at 2027-01-01T01:00:00Z",
        "    priority: 0 -> 2 (changed in the file)",
        "created    c (line 3): next at 2027-01-01T01:00:00Z",
        "cancelled  b: no longer in the file",
    ]


def test_drift_is_distinguished_from_a_change_to_the_file(shell, world):
    shell.sync(yaml_file(A))
    target = {"type": "http", "url": "https://example.com/other"}
    operations.edit(operator(world.go(60)), job("a").pk, {"target": target, "priority": 1})
    output = shell.sync(yaml_file(job_fields("a", queue="q", priority=2)))
    drift = "drift: changed by operator at 2027-01-01T00:01:00Z"
    assert output.out.splitlines()[1:4] == [
        f'    target.url: "https://example.com/other" -> "https://example.com/hook" ({drift})',
        '    queue: "default" -> "q" (changed in the file)',
        f"    priority: 1 -> 2 (changed in the file; {drift})",
    ]
    assert "Drift" in output.err
    assert job("a").target["url"] == "https://example.com/hook"
    assert AuditEvent.objects.latest("id").reason == "sync_jobs --set shop"


def test_an_edit_that_the_file_adopts_stops_being_drift(shell, world):
    shell.sync(yaml_file(A))
    operations.edit(operator(world), job("a").pk, {"priority": 1})
    assert "1 unchanged" in shell.sync(yaml_file(job_fields("a", priority=1))).out
    assert "drift" not in shell.sync(yaml_file(job_fields("a", priority=2))).out


def test_a_job_whose_key_was_changed_is_not_made_twice(shell, world):
    text = yaml_file(A, job_fields("b", depends_on=["a"]))
    shell.sync(text)
    operations.edit(operator(world), job("a").pk, {"key": "renamed"})
    assert 'key: "renamed" -> "a" (drift' in shell.sync(text).out
    assert statuses() == {"a": "active", "b": "active"}


def test_a_pause_and_a_due_fire_time_are_kept(shell, world):
    shell.sync(yaml_file(A, B))
    operations.pause(operator(world), job("a").pk, reason="Maintenance")
    world.go(3610)
    out = shell.sync(yaml_file(job_fields("a", cron="5 * * * *"), job_fields("b", cron="5 * * * *"))).out
    assert "a (line 2): stays paused" in out
    assert (job("a").status, job("a").pause_reason, job("a").cron) == ("paused", "Maintenance", "5 * * * *")
    assert world.go(3900).schedule().work() == [3900, 3600]  # The missed run comes last.


def test_an_operators_cancel_is_reported_and_stands_until_restored(shell, world):
    shell.sync(yaml_file(A))
    operations.cancel(operator(world), job("a").pk)
    text, before = yaml_file(job_fields("a", priority=1)), database_snapshot()
    out = shell.sync(text).out
    assert "cancelled by operator at 2027-01-01T00:00:00Z. To bring it back, add --restore a" in out
    assert database_snapshot() == before
    shell.sync(yaml_file(), "--prune")
    shell.sync(text)
    assert statuses() == {"a": "cancelled"}
    assert "no job with the key typo" in shell.sync(text, "--restore=typo", fails=True)
    assert "1 restored" in shell.sync(text, "--restore=a").out
    assert (job("a").status, job("a").priority) == ("active", 1)


def test_a_pruned_job_comes_back_as_it_was(shell, world):
    shell.sync(yaml_file(A, B))
    operations.pause(operator(world), job("b").pk)
    shell.sync(yaml_file(), "--prune")
    assert statuses() == {"a": "cancelled", "b": "cancelled"}
    shell.sync(yaml_file(A, B))
    assert statuses() == {"a": "active", "b": "paused"}
    operations.cancel(operator(world), job("a").pk)
    shell.sync(yaml_file(A, B))
    assert job("a").status == "cancelled"


def test_pruning_cancels_as_an_operator_does(shell, world):
    shell.sync(
        yaml_file(
            job_fields("waiting", cron="1 * * * *"), job_fields("due", cron="2 * * * *"), job_fields("idle")
        )
    )
    world.go(60).schedule().go(125)
    shell.sync(yaml_file(), "--prune")
    assert [history(job(key)) for key in ("waiting", "due", "idle")] == [
        {60: "cancelled cancelled"},
        {120: "skipped cancelled"},
        {},
    ]
    assert set(Job.objects.values_list("status", "next_run_at")) == {("cancelled", None)}
    assert AuditEvent.objects.filter(action="cancelled").count() == 3


def test_prune_touches_only_its_own_set(shell, world):
    world.job(every=10, key="by-hand")
    shell.sync(yaml_file(B), set="other")
    shell.sync(yaml_file(A))
    world.job(key="follower", depends_on=["a"])
    assert "follower depends on a, which is cancelled" in shell.sync(yaml_file(), "--prune").err
    assert statuses() == {"by-hand": "active", "b": "active", "a": "cancelled", "follower": "active"}


@pytest.mark.parametrize("text", ["", "# nothing\n", "jobs:\n", "---\n"])
def test_an_empty_file_prunes_nothing(shell, text):
    shell.sync(yaml_file(A))
    assert "write `jobs: []`" in shell.sync(text, "--prune", fails=True)


def test_another_sets_job_needs_take_from(shell):
    shell.sync(yaml_file(A), set="other")
    assert "jobs.yaml:2: key: " in shell.sync(yaml_file(A), "--adopt", fails=True)
    assert "no set typo" in shell.sync(yaml_file(A), "--take-from=typo", fails=True)
    shell.sync(yaml_file(A), "--take-from=other")
    shell.sync(yaml_file(), "--prune", set="other")
    assert (job("a").status, job("a").membership.set_name) == ("active", "shop")


def test_a_job_in_no_set_is_overwritten_only_when_asked(shell, world):
    operations.put_many(world.caller, [A, B])
    text = yaml_file(A, job_fields("b", priority=1))
    assert "is in no set, and differs in priority" in shell.sync(text, fails=True)
    assert not JobSetMember.objects.exists()
    assert "1 updated, 1 unchanged" in shell.sync(text, "--adopt").out
    assert JobSetMember.objects.count() == 2


def test_an_unrelated_file_cannot_take_the_other_commands_set(shell):
    shell.crontab("@daily x\n", set="one")
    shell.sync(yaml_file(A), set="two")
    assert "managed by import_crontab" in shell.sync(yaml_file(B), "--prune", set="one", fails=True)
    assert "managed by sync_jobs" in shell.crontab("@daily x\n", "--prune", set="two", fails=True)


def test_dependencies_may_point_forward_or_outside_the_file_and_be_reversed(shell, world):
    outside = world.job(every=10, key="outside")
    world.go(10).schedule()
    shell.sync(yaml_file(job_fields("b", depends_on=["a"]), job_fields("a", depends_on=["outside"])))
    for _ in range(3):
        world.work()
        world.schedule()
    assert [history(each) for each in (outside, job("a"), job("b"))] == [{10: "succeeded"}] * 3
    shell.sync(yaml_file(job_fields("a", depends_on=["b", "c"]), B, job_fields("c")))
    assert (job("a").depends_on, job("b").depends_on) == ([job("b").pk, job("c").pk], [])


def test_a_cycle_through_a_job_outside_the_file_is_rejected(shell, world):
    shell.sync(yaml_file(A))
    world.job(key="outside", depends_on=["a"])
    assert "cycle" in shell.sync(yaml_file(job_fields("a", depends_on=["outside"])), fails=True)


def test_a_run_at_runs_once_whatever_becomes_of_its_job(shell, world, settings):
    text = yaml_file(job_fields("kept", run_at=at(10)), job_fields("deleted", run_at=at(10)))
    shell.sync(text)
    assert world.go(10).schedule().work() == [10, 10]
    operations.delete(operator(world), job("deleted").pk)
    shell.sync(yaml_file(), "--prune")
    shell.sync(text)
    assert world.go(20).schedule().work() == []
    world.go(31 * DAY).schedule().schedule()
    assert not Job.objects.exists()
    for settings.TICKBOOK_RETENTION_DAYS in (30, 90):
        assert "2 left alone" in shell.sync(text).out
    assert not Job.objects.exists()


def test_a_run_at_does_not_run_again_under_a_new_key(shell, world):
    shell.sync(yaml_file(job_fields("a", run_at=at(10))))
    assert world.go(10).schedule().work() == [10]
    shell.sync(yaml_file(job_fields("renamed", run_at=at(10))), "--prune")
    assert world.go(20).schedule().work() == []


def test_a_cancel_stands_after_retention_has_removed_the_job(shell, world):
    text = yaml_file(job_fields("a", run_at=at(100 * DAY)))
    shell.sync(text)
    operations.cancel(operator(world), job("a").pk)
    world.go(31 * DAY).schedule()
    assert "--restore a" in shell.sync(text).out
    assert not Job.objects.exists()
    shell.sync(text, "--restore=a")
    assert statuses() == {"a": "active"}


def test_a_pruned_run_at_returns_after_retention_has_removed_the_job(shell, world):
    text = yaml_file(job_fields("a", run_at=at(100 * DAY)))
    shell.sync(text)
    shell.sync(yaml_file(), "--prune")
    world.go(31 * DAY).schedule()
    assert "1 created" in shell.sync(text).out


def test_jobs_whose_times_have_passed_neither_run_nor_fail(shell, world):
    text = yaml_file(
        job_fields("old", run_at=at(-400 * DAY)),
        job_fields("ended", ends_at=at(-DAY)),
        job_fields("ending", ends_at=at(10)),
        job_fields("interval", every_seconds=60, ends_at=at(-DAY)),
        job_fields("after", depends_on=["old"]),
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
    shell.sync(yaml_file(job_fields("a", run_at=at(-600)), job_fields("b", run_at=at(-500), misfire="skip")))
    assert world.schedule().work() == [-600]
    shell.sync(yaml_file(job_fields("a", run_at=at(30))))
    assert world.go(30).schedule().work() == [30]


def test_a_postponed_run_at_is_not_moved_into_the_past(shell, world):
    shell.sync(yaml_file(job_fields("a", run_at=at(10))))
    operations.edit(operator(world), job("a").pk, {"run_at": at(DAY)})
    world.go(60)
    assert "keeps its schedule" in shell.sync(yaml_file(job_fields("a", run_at=at(10), priority=1))).out
    assert (job("a").run_at, job("a").priority) == (at(DAY), 1)


def test_a_job_that_changes_during_planning_is_planned_again(shell, world, monkeypatch):
    shell.sync(yaml_file(A))
    lock = operations.ImportBatch.lock

    def after_a_cancel(batch, seen):
        operations.cancel(operator(world), job("a").pk)
        return lock(batch, seen)

    monkeypatch.setattr(operations.ImportBatch, "lock", after_a_cancel)
    assert "1 left alone" in shell.sync(yaml_file(job_fields("a", priority=1))).out
    assert job("a").status == "cancelled"


@pytest.mark.slow
def test_a_large_file_is_atomic_shows_progress_and_takes_few_queries(shell, queries):
    count = operations.MAX_BULK_JOBS + 1
    jobs = [job_fields("0"), *(job_fields(str(n), depends_on=["0"]) for n in range(1, count))]
    last = job_fields("last", target={"type": "python", "task": "no.such.task"})
    assert f"jobs.yaml:{count + 2}: target.task" in shell.sync(yaml_file(*jobs, last), fails=True)
    assert not Job.objects.exists()
    with queries() as seen:
        output = shell.sync(yaml_file(*jobs))
        assert shell.export().count("- key:") == Job.objects.count() == count
        assert "5,001 cancelled" in shell.sync(yaml_file(), "--prune").out
    assert "Creating jobs: 5,001 of 5,001\n" in output.err
    # SQLite gives the id of one row at a time.
    assert sum('INSERT INTO "tickbook_jobs_job"' not in sql for sql, _ in seen) < 300


def named(name, **fields):
    return job_fields(None, name=name, **fields)


def test_a_job_without_a_key_is_known_by_its_name_in_its_set(shell, world):
    by_hand = world.job(every=10, name="Nightly backup")
    text = yaml_file(named("Nightly backup"), named("a b", depends_on=["a"]), A)
    assert "created    Nightly backup (line 2)" in shell.sync(text).out
    assert "1 created" in shell.sync(yaml_file(named("Nightly backup")), set="other").out
    before = database_snapshot()
    assert shell.sync(text, "--prune") == ("Set shop: 3 unchanged.\n", "")
    assert database_snapshot() == before
    own = Job.objects.get(membership__set_name="shop", name="Nightly backup")
    operations.edit(operator(world), own.pk, {"name": "Renamed"})
    assert 'name: "Renamed" -> "Nightly backup" (drift' in shell.sync(text).out
    assert f"cancelled  Nightly backup (job {own.pk}): no" in shell.sync(yaml_file(A), "--prune").out
    assert "2 restored" in shell.sync(text).out
    operations.cancel(operator(world), own.pk)
    assert "add --restore 'Nightly backup'" in shell.sync(text).out
    assert "1 restored" in shell.sync(text, "--restore=Nightly backup").out
    assert Job.objects.count() == 5
    assert Job.objects.get(pk=by_hand.pk).version == by_hand.version


def test_a_named_job_stays_one_job_through_an_export_a_move_and_a_new_key(shell):
    text = yaml_file(named("Nightly backup"))
    shell.sync(text)
    for same in (shell.export(), text):
        assert "1 unchanged" in shell.sync(same).out
    assert "moves here" in shell.sync(text, "--take-from=shop", set="other").out
    assert "1 updated" in shell.sync(yaml_file(job_fields("backup", name="Nightly backup")), set="other").out
    assert statuses() == {"backup": "active"}
    assert Job.objects.count() == 1


def test_a_name_does_not_match_another_jobs_key(shell, world):
    keyed = world.job(every=10, key="backup")
    assert "2 created" in shell.sync(yaml_file(named("backup"), job_fields("b", depends_on=["backup"]))).out
    assert job("b").depends_on == [keyed.pk]


def test_two_jobs_without_keys_cannot_share_a_name(shell):
    error = shell.sync(yaml_file(named("Backup"), named("Backup", priority=1)), fails=True)
    assert error == "jobs.yaml:3: name: The job on line 2 has it too. Give each a key of its own."


def test_a_job_shows_its_set_in_the_terminal(shell):
    shell.sync(yaml_file(A))
    assert ["Set", "shop"] in map(str.split, shell.run("job", "show", "a").out.splitlines())


def test_a_name_is_the_same_however_its_accents_are_stored(shell):
    shell.sync(yaml_file(named("Caf\u00e9")))
    assert "Set shop: 1 updated." in shell.sync(yaml_file(named("Cafe\u0301"))).out
