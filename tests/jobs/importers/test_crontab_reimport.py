"""Importing a crontab into a set that has had one, including a set from version 0.1.0."""

import json
from hashlib import blake2b
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from jobs import data_migrations, operations
from jobs.models import Job, JobSearchRow, JobSetMember
from jobs.models.job_set import JobSet, JobSetSource
from runs.formats.storable import compact_json
from runs.models import Queue
from runs.queue.operations import set_queue
from tests.jobs.importers.helpers import database_snapshot, job_fields, yaml_file
from tests.support.stepping import history


def active(*fields):
    return list(Job.objects.filter(status="active").order_by("id").values_list(*fields))


def test_a_line_with_a_new_time_keeps_its_job(shell, world):
    shell.crontab("* * * * * backup\n")
    job = Job.objects.get()
    assert world.go(60).schedule().work() == [60]
    assert "1 updated" in shell.crontab("30 4 * * * backup\n").out
    assert active("id", "key", "cron") == [(job.pk, job.key, "30 4 * * *")]
    assert history(job) == {60: "succeeded"}
    before = database_snapshot()
    assert "1 unchanged" in shell.crontab("30 4 * * * backup\n").out
    assert database_snapshot() == before


def test_the_file_replaces_the_set_and_a_removed_line_can_come_back(shell):
    shell.crontab("@daily backup --old\n")
    old = Job.objects.get()
    output = shell.crontab("@daily backup --new\n")
    assert "1 created, 1 cancelled" in output.out
    assert not output.err
    shell.crontab("@hourly backup --old\n")
    assert active("id", "cron") == [(old.pk, "@hourly")]


def test_lines_with_one_command_keep_their_own_jobs(shell):
    shell.crontab("0 1 * * * x\n0 2 * * * x\n0 3 * * * x\n")
    _, (two,), (three,) = ids = active("id")
    shell.crontab("0 9 * * * x\n0 3 * * * x\n0 2 * * * x\n")
    assert active("id", "cron") == [(ids[0][0], "0 9 * * *"), (two, "0 2 * * *"), (three, "0 3 * * *")]
    # The first job's key was made from this line, but that job has moved on.
    assert (
        "1 created, 3 unchanged" in shell.crontab("0 1 * * * x\n0 9 * * * x\n0 3 * * * x\n0 2 * * * x\n").out
    )


def test_lines_that_differ_only_in_user_or_settings_keep_their_own_jobs(shell):
    shell.crontab("@daily ann x\n@daily bob x\nA=b\n@daily bob x\n", "--system")
    last = Job.objects.latest("id")
    shell.crontab("A=b\n@hourly bob x\n")
    assert active("id") == [(last.pk,)]


def test_a_new_password_in_a_command_keeps_the_job_and_is_not_printed(shell):
    out = shell.crontab("@daily mysqldump -pEXAMPLE1 shop\n").out
    out += shell.crontab("@daily mysqldump -pEXAMPLE2 shop\n").out
    assert Job.objects.get().target["command"] == "mysqldump -pEXAMPLE2 shop"
    assert "Runs as the worker's user: mysqldump -p*** shop" in out
    assert "EXAMPLE" not in out


@pytest.mark.parametrize(("comment", "encoding"), [("Café", "cp1252"), ("Отчёт", "cp1251")])
def test_a_comment_that_is_not_utf_8_does_not_rename_a_job(shell, comment, encoding):
    text = f"# {comment}\n@daily x\n"
    shell.crontab(text)
    before = database_snapshot()
    assert "The comment above is not UTF-8" in shell.crontab(text.encode(encoding)).out
    assert database_snapshot() == before
    assert Job.objects.get().name == comment


def test_an_edit_keeps_an_operators_pause_and_cancel(shell, world):
    shell.crontab("@daily one\n@daily two\n")
    one, two = Job.objects.order_by("id")
    operations.pause(world.caller, one.pk, reason="Broken")
    operations.cancel(world.caller, two.pk)
    shell.crontab("@hourly one\n@hourly two\n")
    assert list(Job.objects.order_by("id").values_list("status", flat=True)) == ["paused", "cancelled"]


def test_the_set_remembers_its_flags(shell):
    flags = ("--timezone=Asia/Tokyo", "--team=ops", "--queue=web1", "--system", "--dialect=busybox")
    shell.crontab("0 3 * * * ann date +%F\n", *flags)
    shell.crontab("# None for now.\n")
    output = shell.crontab("0 3 * * * ann date +%F\n0 4 * * * bob date +%T\n")
    assert "Time zone: Asia/Tokyo, as before. Team: ops, as before. Queue: web1, as before." in output.out
    assert active("timezone", "team__name", "queue") == [("Asia/Tokyo", "ops", "web1")] * 2
    target = Job.objects.latest("id").target
    assert (target["user"], target["command"]) == ("bob", "date +%T")


def test_a_dry_run_remembers_nothing(shell):
    before = database_snapshot()
    shell.crontab("@daily x\n", "--timezone=Asia/Tokyo", "--queue=web1", "--dry-run")
    assert database_snapshot() == before
    assert not Queue.objects.filter(dedicated=True).exists()


def test_a_users_crontab_runs_as_its_owner(shell, monkeypatch):
    shell.crontab("@daily x\n", "--user=ann")
    shell.crontab("@hourly x\n")
    assert Job.objects.get().target["user"] == "ann"
    shell.crontab("@hourly x\n", "--user=")
    assert Job.objects.get().target["user"] is None
    assert "--user" in shell.crontab("@daily x\n", "--user=a b", fails=True)
    monkeypatch.setattr("jobs.importers.crontab.options.SPOOL_DIRECTORIES", [str(shell.folder)])
    shell.run("import_crontab", shell.file("bob", "@daily x\n"), "--set=bob")
    assert Job.objects.latest("id").target["user"] == "bob"


@pytest.mark.parametrize(("name", "uid", "user"), [("ann", 1000, "ann"), ("root", 0, None)])
def test_a_new_set_runs_as_the_importing_user_unless_that_is_root(shell, monkeypatch, name, uid, user):
    store_as_version_0_1_0(shell, [("0 1 * * * x", "x")])
    monkeypatch.setattr(
        "jobs.importers.crontab.options.own_account", lambda: SimpleNamespace(name=name, uid=uid)
    )
    shell.crontab("0 1 * * * x\n")
    shell.crontab("0 1 * * * x\n", set="new")
    assert [job.target["user"] for job in Job.objects.order_by("id")] == [None, user]


def test_changing_the_team_needs_prune(shell):
    shell.crontab("@daily backup\n", "--team=ops")
    assert "in the team ops, not sales" in shell.crontab("@daily backup\n", "--team=sales", fails=True)
    shell.crontab("@daily backup\n", "--team=sales", "--prune")
    assert active("team__name") == [("sales",)]


def test_a_named_queue_is_dedicated_but_default_is_not(shell, world):
    assert "only a worker with --queues web1" in shell.crontab("@daily x\n", "--queue=web1").out
    assert "dedicated" not in shell.crontab("@daily x\n", "--queue=default", set="shared").out
    assert [queue.name for queue in Queue.objects.filter(dedicated=True)] == ["web1"]
    set_queue(world.caller, "web1", {"dedicated": False})
    shell.crontab("@daily x\n")
    assert not Queue.objects.filter(dedicated=True).exists()


def test_a_crontab_does_not_take_a_yaml_set_that_has_the_same_command(shell):
    shell.sync(
        yaml_file(job_fields("a", target={"type": "command", "command": "x"}), job_fields("b")), set="web1"
    )
    assert "managed by sync_jobs" in shell.crontab("@daily x\n", fails=True)


def store_as_version_0_1_0(shell, lines, **fields):
    """Store each (line, command) as 0.1.0 did: no user, no options, and the command as the name."""
    jobs = [
        job_fields(
            f"web1:{blake2b(line.encode(), digest_size=6).hexdigest()}",
            name=command,
            cron=" ".join(line.split()[:5]),
            target={"type": "command", "command": command},
            **{"max_attempts": 1, "timeout_seconds": None, "misfire": "skip", **fields},
        )
        for line, command in lines
    ]
    shell.sync(yaml_file(*jobs), set="web1")
    JobSet.objects.update(source=JobSetSource.CRONTAB)
    drop_new_target_fields()


def drop_new_target_fields():
    for membership in JobSetMember.objects.all():
        synced = json.loads(membership.synced_json)
        del synced["target"]["user"], synced["target"]["cron_env"]
        JobSetMember.objects.filter(pk=membership.pk).update(synced_json=compact_json(synced))
        Job.objects.filter(pk=membership.pk).update(target_json=compact_json(synced["target"]))


def test_a_set_from_0_1_0_keeps_its_jobs_and_flags_and_gains_its_users(shell):
    lines = [("0 3 * * * ann dump -v", "dump -v"), ("0 3 * * * bob dump -v", "dump -v")]
    lines.append((r"0 4 * * * ann echo 'a\\b'", r"echo 'a\\b'"))
    store_as_version_0_1_0(shell, lines, team="ops", queue="web1", timezone="Europe/Berlin")
    before = active("id", "key", "team__name", "queue", "timezone", "next_run_at")
    output = shell.crontab("".join(f"{line}\n" for line, _ in reversed(lines)))
    assert "Set web1: 3 updated." in output.out
    assert "drift" not in (output.out + output.err).lower()
    assert active("id", "key", "team__name", "queue", "timezone", "next_run_at") == before
    assert [(job.name, job.target["user"]) for job in Job.objects.order_by("id")] == [
        *(("dump", "ann"), ("dump", "bob"), ("echo", "ann"))
    ]
    assert Queue.objects.get(name="web1").dedicated


def test_a_job_that_0_1_0_duplicated_is_cancelled(shell):
    store_as_version_0_1_0(shell, [("0 1 * * * x", "x"), ("0 2 * * * x", "x")])
    newer = Job.objects.latest("id")
    shell.crontab("0 2 * * * x\n")
    assert active("id") == [(newer.pk,)]


def test_a_target_without_the_new_fields_is_neither_drift_nor_a_change(shell, world):
    text = yaml_file(job_fields("a", target={"type": "command", "command": "x"}))
    shell.sync(text)
    drop_new_target_fields()
    before = database_snapshot()["Job"], database_snapshot()["AuditEvent"]
    assert Job.objects.get().target["user"] is None
    assert shell.sync(text) == ("Set shop: 1 unchanged.\n", "")
    assert (database_snapshot()["Job"], database_snapshot()["AuditEvent"]) == before
    drop_new_target_fields()
    assert not shell.sync(text.replace('"x"', '"y"')).err


@pytest.mark.parametrize("command", ["mysqldump -uroot -pEXAMPLE shop", f"mysqldump -pEXAMPLE {'a' * 200}"])
def test_the_migration_takes_a_password_out_of_a_name(shell, command):
    store_as_version_0_1_0(shell, [("0 1 * * * x", "mysqldump"), ("0 2 * * * echo hello", "echo hello")])
    job, _ = Job.objects.order_by("id")
    name = command if len(command) <= 100 else f"{command[:50]}…{command[-49:]}"
    synced = json.loads(job.membership.synced_json) | {"name": name}
    synced["target"]["command"] = command
    JobSetMember.objects.filter(pk=job.pk).update(synced_json=compact_json(synced))
    Job.objects.filter(pk=job.pk).update(name=name)
    JobSearchRow.objects.filter(pk=job.pk).update(name=name.casefold())

    data_migrations.rename_imported_jobs(apps, SimpleNamespace(connection=connection))
    assert active("name") == [("mysqldump",), ("echo hello",)]
    assert JobSearchRow.objects.get(pk=job.pk).name == "mysqldump"
    assert json.loads(JobSetMember.objects.get(pk=job.pk).synced_json)["name"] == "mysqldump"
