"""The same crontabs under Debian's cron, BusyBox's crond and Tickbook.

Each runs in a mount namespace with an /etc, /run and spool of its own, so the machine's stay untouched.
Both crons wait for the next whole minute, because a static BusyBox cannot be given another clock.
"""

import os
import shutil
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest

from jobs import operations
from jobs.management.lookups import shell_caller
from jobs.models import Job
from runs.models import Run
from tests.support.deployment import MANAGE
from tests.support.programs import find, skip_missing
from tests.support.waiting import wait_for

SYSTEM_CRONTAB = r"""
* * * * * root /run/note root
* * * * * ann /run/note plain one "two  words" '$HOME' ~ # a comment
* * * * * bob /run/note other-user
* * * * * ann /run/note backslashes 'a\\b' 'c\\\d' 'e\%f' 'g\\\%h' 'i\n' j\
* * * * * ann /run/note input a\\%first%second \% \\ \\% \n%
* * * * * ann /run/note blank-input %%
* * * * * ann (sleep 0.5; echo late; /run/note background) &
JAVA_HOME=/opt/other
SPACED = "  two words  "
LITERAL=$HOME/x # and more
EMPTY=""
PGPASSWORD=example
LOGNAME=someone
USER=someone
HOME=/usr
PATH=/bin:/usr/bin:/opt/bin
SHELL=/bin/bash
TZ=Asia/Tokyo
* * * * * ann /run/note settings $0 {a,b}
"""
USER_CRONTAB = """
* * * * * MODE=quick /run/note users-own
"""
BUSYBOX_CRONTAB = r"""
* * * * * /run/note plain one "two  words" ~ $0 # a comment
* * * * * /run/note percent "saved $(date +%Y | wc -c)" 50% 'a\%b' 'c\\d'
* * * * * /run/note hash a#b
* * * * * /run/note continued \
    line
IGNORED=yes
HOME=/usr
SHELL=/bin/sh
* * * * * /run/note settings $0
"""
ETC = {
    "passwd": "root:x:0:0::/run/root:/bin/bash\n"
    "ann:x:4321:4321::/run/ann:/bin/false\nbob:x:4322:4400::/run/bob:/bin/sh\n",
    "shadow": "".join(f"{name}:*:19000:0:99999:7:::\n" for name in ("root", "ann", "bob")),
    "group": "root:x:0:\nann:x:4321:\nshop:x:4400:ann\nbackup:x:4401:ann,root\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\n",
    "security/pam_env.conf": "",
    "security/limits.conf": "",
    "timezone": "Europe/Berlin\n",
    "default/locale": 'LANG="C.UTF-8"\n',
    "environment": "# A comment\nJAVA_HOME=/opt/java\nPATH=\"/ignored\"\nLANG=C\nexport QUOTED='a b'\n"
    "  CUT=a#b\nJOINED=a\\\nb\nUNEXPANDED=$HOME\nNOTHING=\nGONE=1\nGONE\n",
}
NOTE = r"""#!/bin/sh
{
    echo "user $(id -ru) $(id -u)"
    echo "groups $(id -G)"
    echo "directory $(pwd)"
    echo "umask $(umask)"
    echo "zone $(date -d @0 +%Z)"
    printf 'argument <%s>\n' "$@"
    tr '\0' '\n' </proc/$$/environ | grep -v ^TICKBOOK_ | sort | sed 's/.*/variable <&>/'
    echo "input <$(cat; echo '>')"
} >"/run/notes/.$1" && mv "/run/notes/.$1" "/run/notes/$1"
"""
DAEMON_ENV = ["env", "-i", "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG=POSIX"]
MOUNTS = (
    'mount --bind "$0/run" /run && mount --bind "$0/spool" /var/spool/cron && mount --bind "$0/etc" /etc '
    '&& exec "$@"'
)


class Machine:
    """The files that one cron or one worker sees."""

    def __init__(self, folder):
        self.folder = folder
        for name, text in ETC.items():
            self.write(f"etc/{name}", text)
        shutil.copytree("/etc/pam.d", folder / "etc/pam.d")
        (folder / "etc/localtime").write_bytes((files("tzdata") / "zoneinfo/Europe/Berlin").read_bytes())
        self.write("run/note", NOTE, 0o755)
        for name in ("run", "run/notes", "run/root", "run/ann", "run/bob", "spool"):
            (folder / name).mkdir(exist_ok=True)
            (folder / name).chmod(0o777)

    def write(self, name, text, mode=0o644):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def command(self, *argv):
        return ["unshare", "--mount", "--propagation=private", "sh", "-c", MOUNTS, self.folder, *argv]

    def notes(self, count):
        """Wait until that many lines have run, and return what each command recorded."""
        folder = self.folder / "run/notes"
        wait_for(lambda: len(list(folder.glob("[!.]*"))) >= count, 120, f"{count} notes in {folder}")
        return {path.name: path.read_text().splitlines() for path in folder.glob("[!.]*")}


@pytest.fixture
def programs():
    cron = find("cron") or skip_missing("Debian's cron", "cron")
    busybox = find("busybox") or skip_missing("BusyBox", "busybox-static")
    if "crond" not in subprocess.run([busybox, "--list"], capture_output=True, text=True).stdout.split():
        skip_missing("BusyBox's crond", "busybox-static")
    find("unshare") or skip_missing("unshare", "util-linux")
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"]).returncode:
        pytest.skip("only a root that may mount can run a cron with accounts of its own")
    return cron, busybox


def run_imported(deployment, machine, queue, *imports):
    """Import each crontab on the machine, and have a worker there run each of its lines once."""
    # None of this may reach a line, unless its cron would have passed it on.
    env = {"LANG": "POSIX", "LC_ALL": None, "LC_CTYPE": None, "TZ": None, "USER": "worker", "STRAY": "x"}
    env["TICKBOOK_ENCRYPTION_KEYS"] = "a-key-that-is-only-for-this-test-and-long-enough"

    def manage(*args):
        assert deployment.spawn(machine.command(*MANAGE, *args), env=env, umask=0o077).wait() == 0

    for file, *flags in imports:
        manage("import_crontab", file, f"--set={queue}-{Path(file).name}", f"--queue={queue}", *flags)
    for job in Job.objects.filter(queue=queue):
        operations.run_now(shell_caller(), job.pk)
    manage("run_worker", "--once", f"--queues={queue}")


def test_imported_lines_run_as_under_their_cron(programs, deployment, tmp_path):
    cron, busybox = programs
    real_debian, as_debian, real_busybox, as_busybox = (Machine(tmp_path / name) for name in "abcd")
    for machine in (real_debian, as_debian):
        machine.write("etc/cron.d/shop", SYSTEM_CRONTAB)
        machine.write("spool/crontabs/bob", USER_CRONTAB, 0o600)
    os.chown(real_debian.folder / "spool/crontabs/bob", 4322, -1)
    for machine in (real_busybox, as_busybox):
        machine.write("spool/crontabs/ann", BUSYBOX_CRONTAB, 0o600)
    deployment.spawn(real_debian.command(*DAEMON_ENV, cron, "-f"), umask=0o022)
    deployment.spawn(
        real_busybox.command(*DAEMON_ENV, busybox, "crond", "-f", "-L", "/dev/stderr"), umask=0o022
    )

    # The format, the owner and the time zone are not given: the import finds them on the machine.
    system, users = ("/etc/cron.d/shop", "--dialect=debian"), ("/var/spool/cron/crontabs/bob",)
    run_imported(deployment, as_debian, "debian", system, users)
    run_imported(deployment, as_busybox, "busybox", ("/var/spool/cron/crontabs/ann", "--dialect=busybox"))
    assert set(Run.objects.values_list("status", flat=True)) == {"succeeded"}
    assert set(Job.objects.values_list("timezone", flat=True)) == {"Europe/Berlin"}

    under_debian = real_debian.notes(9)
    assert as_debian.notes(9) == under_debian
    assert as_busybox.notes(5) == real_busybox.notes(5)
    expected = {"user 4321 4321", "groups 4321 4400 4401", "zone CET", "variable <JAVA_HOME=/opt/java>"}
    assert expected <= set(under_debian["plain"])
