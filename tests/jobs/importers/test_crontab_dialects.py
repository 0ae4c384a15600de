import pytest

from jobs.models import Job


def imported(shell, text, dialect):
    shell.crontab(text.encode(), *([f"--dialect={dialect}"] if dialect else []))
    return Job.objects.get()


@pytest.mark.parametrize(
    ("dialect", "line", "command", "stdin"),
    [
        (None, r"printf '\%s\n' 'a\\b'", r"printf '%s\n' 'a\b'", None),
        ("debian", r"printf '\%s\n' 'a\\b'", r"printf '%s\n' 'a\b'", None),
        ("cronie", r"printf '\%s\n' 'a\\b'", r"printf '%s\n' 'a\\b'", None),
        ("busybox", r"printf '\%s\n' 'a\\b'", r"printf '\%s\n' 'a\\b'", None),
        ("debian", r"cat%a\\b\\%c%d", "cat", "a\\\\b\\%c\nd\n"),
        ("busybox", 'echo "saved $(date +%F)"', 'echo "saved $(date +%F)"', None),
        ("busybox", "echo a#b", "echo a", None),
        ("busybox", "echo a \\\n  b", "echo a   b", None),
        (
            None,
            """echo "it's" '"' $(a "(") `b` \\" # it's%in""",
            """echo "it's" '"' $(a "(") `b` \\" # it's""",
            "in\n",
        ),
    ],
)
def test_a_command_is_read_by_its_dialect(shell, dialect, line, command, stdin):
    target = imported(shell, f"0 3 * * * {line}\n", dialect).target
    assert (target["command"], target["stdin"], target["cron_env"]) == (command, stdin, dialect or "debian")


@pytest.mark.parametrize(
    ("dialect", "line", "opened"),
    [
        ("debian", 'echo "saved $(date +%F)"', "$("),
        ("debian", 'echo "50% done"', '"'),
        ("cronie", "date '+%F'", "'"),
        ("cronie", "tar cf `date +%F`.tar .", "`"),
        ("debian", "(date +%F)", "("),
        ("busybox", "echo 'room #4'", "'"),
    ],
)
def test_a_cut_that_leaves_a_quote_open_is_an_error(shell, dialect, line, opened):
    error = shell.crontab(f"0 3 * * * {line}\n", f"--dialect={dialect}", fails=True)
    assert error.startswith("crontab:1: command: ")
    assert f"leaves {opened} open" in error


SETTINGS = (
    'CRON_TZ=Asia/Tokyo\nRANDOM_DELAY=5\nUSER=me\nA=" b "\nSHELL=/bin/bash\nPATH=/opt/bin\n0 3 * * * x\n'
)


@pytest.mark.parametrize(
    ("dialect", "zone", "jitter", "overlap", "env"),
    [
        (None, "Asia/Tokyo", 0, "allow", {"USER": "me", "A": " b "}),
        ("debian", "UTC", 0, "allow", {"USER": "me", "A": " b"}),
        ("cronie", "Asia/Tokyo", 300, "allow", {"USER": None, "A": " b "}),
        ("busybox", "UTC", 0, "skip", {"USER": None, "A": None}),
    ],
)
def test_settings_are_read_by_their_dialect(shell, dialect, zone, jitter, overlap, env):
    job = imported(shell, SETTINGS, dialect)
    assert (job.timezone, job.jitter_seconds, job.overlap) == (zone, jitter, overlap)
    assert {name: job.target["env"].get(name) for name in env} == env
    assert (job.target["env"]["SHELL"], job.target["env"]["PATH"]) == ("/bin/bash", "/opt/bin")


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("*/15 1-5 1,15 */3 MON-fri", "*/15 1-5 1,15 */3 MON-fri"),
        ("0 0 */10 * *", "0 0 10,20,30 * *"),
        ("0 22-2 * nov-jan sat-mon", "0 0,1,2,22,23 * 1,11,12 0,1,6"),
        ("5/15 0 * * *", "5 0 * * *"),
        ("0 0 1 * 0-6", "0 0 1 * *"),
        ("0 0 1 * */3", "0 0 1 * 0,3,6"),
        ("@daily", "@daily"),
    ],
)
def test_a_busybox_schedule_keeps_its_times(shell, written, stored):
    assert imported(shell, f"{written} x\n", "busybox").cron == stored


@pytest.mark.parametrize(
    ("written", "message"), [("0 0 * * 7", "Write 0 for Sunday"), ("0 0 L * *", "reads only")]
)
def test_a_schedule_that_busybox_misreads_is_rejected(shell, written, message):
    assert message in shell.crontab(f"{written} x\n", "--dialect=busybox", fails=True)


def test_cronies_random_time_is_chosen_once(shell):
    minute, hour, *_ = imported(shell, "6~15 ~ * * * x\n", "cronie").cron.split()
    assert 6 <= int(minute) <= 15
    assert 0 <= int(hour) <= 23
    assert "1 unchanged" in shell.crontab("6~15 ~ * * * x\n").out
