"""A throw-away PostgreSQL server on loopback."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support.programs import postgres_folder, skip_missing

# Runs when its standard input closes, so also after the test run was killed.
_CLEAN_UP = 'read _; "$1" stop -D "$2/data" -m immediate; rm -rf "$2"'


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def unprivileged():
    """Return arguments for `subprocess`. PostgreSQL and PgBouncer refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Cluster:
    """`with Cluster() as cluster:` creates and starts it. Keywords are server settings."""

    user = "tickbook"

    def __init__(self, **settings):
        self.bin = postgres_folder() or skip_missing("PostgreSQL", "postgresql")
        self.settings = settings
        self.port = free_port()
        self.password = secrets.token_hex(8)

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="tickbook-postgres-"))
        self.data = self.folder / "data"
        self.log = self.folder / "log"
        if owner := unprivileged():
            shutil.chown(self.folder, owner["user"], owner["group"])
        self._cleaner = subprocess.Popen(
            ["sh", "-c", _CLEAN_UP, "sh", self.bin / "pg_ctl", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
            **owner,
        )
        try:
            self._create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._cleaner.communicate()

    def url(self, database="postgres"):
        return f"postgres://{self.user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def start(self):
        self.run("pg_ctl", "start", "--wait", "-D", self.data, "-l", self.log)

    def stop(self, mode="fast"):
        """Stop the server. The mode "immediate" imitates a crash."""
        self.run("pg_ctl", "stop", "--wait", "-D", self.data, "-m", mode)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def run(self, program, *args):
        done = subprocess.run(
            [self.bin / program, *args],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            cwd=self.folder,
            env={"PATH": os.defpath, "LC_ALL": "C", "PGPASSWORD": self.password},
            **unprivileged(),
        )
        if done.returncode:
            log = self.log.read_text()[-2000:] if self.log.exists() else ""
            raise RuntimeError(f"{program} failed:\n{done.stdout}{done.stderr}{log}")

    def _create(self):
        password = self.folder / "password"
        password.write_text(self.password)
        password.chmod(0o644)  # The folder is private.
        flags = ["--auth=scram-sha-256", f"--pwfile={password}", "--encoding=UTF8", "--no-sync"]
        self.run("initdb", "-D", self.data, "-U", self.user, *flags)
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "max_connections": 200,
            "fsync": "off",
            **self.settings,
        }
        with (self.data / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())
