import codecs
import json
import re
from pathlib import Path

import pytest

from jobs import operations
from jobs.models import Job
from tests.jobs.importers.helpers import database_snapshot
from tests.support.stepping import history

SAMPLES = Path(__file__).parent / "samples"
USER = (SAMPLES / "user.crontab").read_bytes()
DISTRIBUTION = """\
# The system's table.
SHELL=/bin/sh
PATH=/usr/local/bin:/usr/bin:/bin

# .------ minute
# |  .--- hour
# *  *  *  *  * user command
9 *\t* * *\troot\tcd / && run-parts /srv/hourly
31 4\t* * 7\troot\ttest -x /srv/other || { cd / && run-parts /srv/weekly; }
#
"""


def stored():
    return [
        {
            "cron": job.cron,
            "timezone": job.timezone,
            **{k: job.target[k] for k in ("command", "stdin", "env")},
        }
        for job in Job.objects.order_by("id")
    ]


def expected(name):
    jobs = json.loads((SAMPLES / f"{name}.crontab.expected.json").read_text())
    return jobs, [job.pop("user") for job in jobs if "user" in job]


def commands(**filters):
    return [job.target["command"] for job in Job.objects.filter(**filters).order_by("id")]


def test_a_users_crontab_gives_the_expected_jobs(shell):
    output = shell.crontab(USER, "--queue", "web1", "--team", "ops")
    assert stored() == expected("user")[0]
    columns = ("max_attempts", "timeout_seconds", "overlap", "misfire", "queue", "team__name", "status")
    assert set(Job.objects.values_list(*columns)) == {(1, None, "allow", "skip", "web1", "ops", "active")}
    assert output.err == "Warning: The team ops is new, and has no members yet.\n"


def test_a_system_crontab_gives_the_expected_jobs_with_their_users(shell):
    output = shell.crontab((SAMPLES / "system.crontab").read_bytes(), "--system")
    jobs, users = expected("system")
    assert stored() == jobs
    assert [job.target["user"] for job in Job.objects.order_by("id")] == users
    assert re.findall(r"Runs as (\S+):", output.out) == users


def test_the_report_covers_every_line(shell):
    out = shell.crontab(USER).out
    numbers = [int(number) for number in re.findall(r"^Line (\d+):", out, re.MULTILINE)]
    assert "Comments and blank lines: 1-2, 7-9, 15, 27, 29\n" in out
    assert sorted([*numbers, 1, 2, 7, 8, 9, 15, 27, 29]) == list(range(1, USER.count(b"\n") + 1))
    assert out.startswith("Time zone: UTC, this machine's.")
    assert (
        "Line 33: imported: close-books\n    Runs as the worker's user: close-books\n"
        "    At 02:30 (America/New_York); next at 2027-01-01T07:30:00Z"
    ) in out
    assert "Line 28: skipped: @reboot" in out
    assert "Line 6: sets MAILTO\n    Differs from cron: No mail is sent." in out


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + USER.replace(b"\n", b"\r\n"),
        USER.replace(b"\n", b"\r"),
        USER.rstrip(b"\n"),
        USER.decode().encode("utf-16"),
        codecs.BOM_UTF16_BE + USER.decode().encode("utf-16-be"),
        USER.replace(b"@daily", codecs.BOM_UTF8 + b"@daily"),
        USER.replace(b"small shop", b"caf\xe9 \x85"),
        USER.replace(b"5 0 * * * ", b"\t5\t0  *\t*\t*\t"),
        USER.replace(b"rotate-logs\n", b"rotate-logs  \n"),
    ],
    ids=[
        "bom-crlf",
        "cr",
        "no-final-newline",
        "utf-16",
        "utf-16-be",
        "joined-files",
        "latin-1-comment",
        "tabs",
        "trailing-blanks",
    ],
)
def test_encoding_line_ends_and_spacing_change_no_job(shell, saved):
    shell.crontab(USER)
    before = database_snapshot()
    assert "16 unchanged" in shell.crontab(saved, "--prune").out
    assert database_snapshot() == before


def test_a_new_line_or_setting_above_a_job_makes_no_duplicate(shell):
    shell.crontab("@daily one\n@daily one\n")
    shell.crontab("A=b\n@hourly new\n@daily one\n# Second\n@daily one\n")
    assert commands() == ["one", "one", "new"]
    assert [job["env"] for job in stored()] == [{"A": "b"}] * 3


def test_the_same_line_on_two_machines_is_two_jobs(shell):
    shell.crontab("@daily backup\n", "--queue", "web1")
    shell.crontab("@daily backup\n", "--queue", "web2", "--prune", set="web2")
    assert sorted(Job.objects.values_list("queue", "status")) == [("web1", "active"), ("web2", "active")]


def test_paused_flag_warns_about_jobs_that_are_already_active(shell):
    shell.crontab("@daily old\n")
    assert (
        "only new jobs, and leaves 1 job active" in shell.crontab("@daily old\n@daily new\n", "--paused").err
    )
    assert commands(status="active") == ["old"]


def test_resume_runs_no_earlier_time_and_keeps_an_operators_pause(shell, world):
    text = "* * * * * one\n* * * * * two\n"
    shell.crontab(text, "--paused")
    one, two = Job.objects.order_by("id")
    operations.pause(world.caller, two.pk, reason="Not this one", replace=True)
    world.go(130).schedule()
    assert "stays paused, or it would be next at 2027-01-01T00:03:00Z" in shell.crontab(text).out
    assert "Set web1: 1 unchanged, 1 resumed." in shell.crontab(text, "--resume").out
    assert world.go(180).schedule().work() == [180]
    assert (history(one), history(two)) == ({180: "succeeded"}, {})


def test_a_system_crontab_without_the_flag_gets_a_warning_and_can_be_reimported(shell):
    assert (
        "line 8 begins with the user root. If so, import it with --system" in shell.crontab(DISTRIBUTION).err
    )
    assert not shell.crontab(DISTRIBUTION, "--system").err
    assert list(Job.objects.order_by("id").values_list("name", flat=True)) == ["run-parts", "run-parts"]
    assert commands()[0] == "cd / && run-parts /srv/hourly"
    assert Job.objects.count() == 2
    assert "--system" in shell.crontab("@daily shop_user /opt/shop/bin/tidy\n", set="other").err


def test_a_file_that_debian_ignores_gets_a_warning(shell):
    (shell.folder / "cron.d").mkdir()
    path = shell.file("cron.d/shop.bak", "@daily root tidy\n")
    assert "ignores a file of this name" in shell.run("import_crontab", path, "--set=a", "--system").err


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("# Nightly backup\n@daily x", "Nightly backup"),
        ("#####\n## Nightly\n## backup\n#####\n@daily x", "Nightly backup"),
        (b"# Caf\xe9\n@daily x", "Caf\ufffd"),
        ("# Cafe\u0301 a\u200db\n@daily x", "Café a\u200db"),
        ("#Ansible: rotate logs\n@daily x", "rotate logs"),
        ("# Far above\n\n@daily x >/dev/null 2>&1", "x"),
        ("#5 0 * * * old\n@daily x", "x"),
        ("# m h  dom mon dow   command\n@daily x", "x"),
        (f"@daily {'a' * 300}end x", f"{'a' * 50}…{'a' * 46}end"),
        ("0 3 * * * mysqldump -uroot -pEXAMPLE shop", "mysqldump"),
        ("# mysqldump -pEXAMPLE shop\n@daily backup", "backup"),
        ("@daily PGPASSWORD='an example' /usr/bin/pg_dump shop|gzip", "/usr/bin/pg_dump"),
        ("@daily A=`decode EXAMPLE` B=$(decode $(echo EXAMPLE)) report", "report"),
        ("@daily export A=EXAMPLE; cd /srv && ./weekly EXAMPLE", "./weekly"),
        ("@daily [ -x /srv/x ] || { sleep 5; exec $HOME/bin/x EXAMPLE; }", "$HOME/bin/x"),
        ("@daily cd /srv", "cd"),
        ("@daily 'curl -u me:EXAMPLE'", "command"),
        ("@daily 'open EXAMPLE", "command"),
    ],
)
def test_a_job_is_named_after_its_comment_or_program(shell, text, name):
    shell.crontab(text)
    assert Job.objects.get().name == name


@pytest.mark.parametrize(
    ("line", "command", "stdin"),
    [
        (r"a \\%b", "a \\", "b\n"),
        (r"a\ ", "a\\ ", None),
        ("a%", "a", None),
        ("a%%", "a", "\n"),
        ("-n a b", "a b", None),
        ("7z a", "7z a", None),
        ("a\x0cb\u2028c", "a\x0cb\u2028c", None),
    ],
)
def test_a_line_is_split_into_command_and_input(shell, line, command, stdin):
    shell.crontab(f"0 0 * * * {line}\n".encode())
    assert [(job["command"], job["stdin"]) for job in stored()] == [(command, stdin)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0 30 2 * off", "skipped: 0 0 30 2 * never fires"),
        ("0 0 * * 5#3 x", "differ on it"),
        ("0 0 * * sat-sun x", "differ on it"),
        ("5/15 0 * * * x", "differ on it"),
        ("*/90 * * * * x", "larger than its range"),
        ("RANDOM_DELAY=5", "moves no job"),
        ("CRON_TZ=Asia/Tokyo", "add --dialect debian"),
        ("LOGNAME=other", "does not let a crontab set LOGNAME"),
        ("TOKEN={{secret.SHOP}}", "puts the team's secret"),
    ],
)
def test_differences_from_cron_are_reported(shell, line, message):
    assert message in shell.crontab(line).out


def test_ordinary_lines_get_no_warning(shell):
    output = shell.crontab("PATH=/bin\n0-30/5 0 1,15 jul wed a && b 2>&1\n@daily mail -s x team &\n")
    assert "Differs" not in output.out + output.err
    assert not output.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"61 * * * * x", "cron: In the minute field"),
        (b"0 22-2 * * * x", "runs backwards"),
        (b"6~15 * * * * x", "random"),
        (b"* * * * *", "then a command"),
        (b"* * * * * %input", "no command"),
        (b"0 * * * * * x", "sixth time field"),
        (b"0 0 12 * * MON-FRI x", "sixth time field"),
        (b"@sometimes x", "not an alias"),
        (b"export A=b", "`export`"),
        (b'A="b', "A: The value begins with a quote"),
        (b'A="b" c', "A: The value begins with a quote"),
        (b"  --continued", "then a command"),
        (b"continued here", "cannot be continued"),
        (b"CRON_TZ=Mars/Base", "not a time zone"),
        (b"@daily echo caf\xe9", "0xE9 is not UTF-8"),
        (b"0\xc2\xa00 * * * x y", "U+00A0"),
        (b"@daily echo {{secret.X}}", "target.command: {{secret.NAME}} may be used only"),
        (b"\x7fELF\0", "binary"),
    ],
)
def test_an_invalid_line_stops_the_import(shell, line, message):
    before = database_snapshot()
    error = shell.crontab(b"@daily fine\n" + line + b"\n", fails=True)
    assert error.startswith("crontab:2: ")
    assert message in error
    assert database_snapshot() == before


def test_all_invalid_lines_are_reported_at_once(shell):
    error = shell.crontab("@daily /bin/x\n@daily root\n@daily root ok\n", "--system", fails=True)
    assert re.findall(r"crontab:(\d): (\w+)", error) == [("1", "user"), ("2", "command")]


def test_unreadable_files_and_invalid_flags_are_rejected(shell):
    assert "directory" in shell.run("import_crontab", shell.folder, "--set=a", fails=True)
    assert "No such file" in shell.run("import_crontab", shell.folder / "none", "--set=a", fails=True)
    assert "UTF-16" in shell.crontab("@daily x".encode("utf-16-le"), fails=True)
    assert "--timezone" in shell.crontab("@daily x", "--timezone=Mars", fails=True)
    assert "--queue" in shell.crontab("@daily x", "--queue=a b", fails=True)
    assert "--set" in shell.crontab("@daily x", set="a b", fails=True)


def test_a_file_that_cannot_be_decoded_is_named_with_the_cause(shell):
    error = shell.crontab("@daily x".encode("utf-16")[:-1], fails=True)
    assert error == "crontab: The file is not valid UTF-16-LE (truncated data). Save it as UTF-8."
    assert "UTF-32" in shell.crontab("@daily x".encode("utf-32"), fails=True)


def test_an_empty_crontab_prunes_nothing_but_one_with_a_comment_does(shell):
    shell.crontab("@daily x\n")
    assert "The file is empty" in shell.crontab("\n", fails=True)
    assert "1 cancelled" in shell.crontab("# None left.\n").out


def test_the_report_escapes_control_characters(shell):
    out = shell.crontab("# \x1b[2J\n@daily echo \x1b]0;x\x07 %\x9b\nA\x1b[1m=b\n").out
    out += shell.crontab("A\x1b[1m=\x1b\u202e\n@daily echo \x1b]0;x\x07 %\x9b\n").out
    assert out.replace("\n", "").isprintable()
