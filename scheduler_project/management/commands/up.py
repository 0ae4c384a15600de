import os
import signal
import socket
import sys
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import User
from django.core.management import CommandError, CommandParser, call_command
from django.db import IntegrityError, connection
from django.utils.crypto import get_random_string

import scheduler_project
from jobs.operations.example_job import add_example_job
from runs.conf import conf
from runs.executors.command.environment import original_tz
from runs.management.base import TickbookCommand
from runs.management.commands.run_worker import parse_queue_names
from scheduler_project.supervisor.address import Address
from scheduler_project.supervisor.supervisor import Service, Supervisor

_ADMIN = "admin"
_MAX_WORKERS = 256


class Command(TickbookCommand):
    help = "Migrates, then runs the web server, a scheduler and workers until it is stopped."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--bind", metavar="HOST:PORT", help="default: TICKBOOK_BIND, else 127.0.0.1:8000")
        parser.add_argument("--workers", type=int, default=1, metavar="N", help="default: 1")
        parser.add_argument(
            "--queues",
            default="*",
            metavar="A,B",
            help="the queues that the workers serve; default: '*', which is all that are not dedicated",
        )
        parser.add_argument("--example", action="store_true", help="add one job if there are none")

    def prepare_database(self, options: dict[str, Any]) -> None:
        """Do nothing: handle() migrates, and only once it has the port."""

    def handle(
        self, *args: Any, bind: str | None, workers: int, queues: str, example: bool, **options: Any
    ) -> None:
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # There is nothing to reload yet.
        parse_queue_names(queues)  # Invalid names would make each worker exit and restart endlessly.
        if not 0 <= workers <= _MAX_WORKERS:
            raise CommandError(f"--workers: {workers} is not a number from 0 to {_MAX_WORKERS}.")
        try:
            address = Address.parse(bind) if bind else settings.TICKBOOK_BIND
        except ValueError as error:
            raise CommandError(f"--bind: {error}") from error
        # The port is held from here on, also while gunicorn restarts.
        with _listen(address) as listener:
            address = address._replace(port=listener.getsockname()[1])
            call_command("migrate", interactive=False, verbosity=0)
            if example:
                add_example_job()
            self._print_banner(address, _create_first_admin())
            connection.close()
            Supervisor(_services(listener, workers, queues), _environment(address)).run()

    def _print_banner(self, address: Address, password: str | None) -> None:
        lines = [f"Console:  {conf.url or address.url}/admin/"]
        if password:
            lines += [f"User:     {_ADMIN}", f"Password: {password}", "The password is shown only this once."]
        else:
            lines += [f"Lost a password? Set a new one with the command `changepassword {_ADMIN}`."]
        if address.is_wildcard and not (conf.url or os.environ.get("ALLOWED_HOSTS")):
            lines += ["To reach it by another name or address, list that in ALLOWED_HOSTS."]
        self.stdout.write("\n" + "".join(f"  {line}\n" for line in lines) + "\n")
        self.stdout.flush()


def _listen(address: Address) -> socket.socket:
    try:
        return address.listen()
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        raise CommandError(
            f"Cannot listen on {address}: {cause}. Choose another address with --bind or TICKBOOK_BIND."
        ) from error


def _create_first_admin() -> str | None:
    """Create a superuser and return its password, unless one can already log in. A token's user cannot."""
    if User.objects.filter(is_superuser=True).exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).exists():
        return None
    password = get_random_string(20)
    try:
        User.objects.create_superuser(_ADMIN, password=password)
    except IntegrityError:
        return None
    return password


def _services(listener: socket.socket, workers: int, queues: str) -> list[Service]:
    # -P keeps the working directory from hiding Tickbook's own packages.
    python = [sys.executable, "-P", "-m"]
    tickbook = [*python, "scheduler_project"]
    web = [*python, "scheduler_project.supervisor.web_server", str(listener.fileno())]
    worker = [*tickbook, "run_worker", f"--queues={queues}"]
    return [
        # gunicorn reloads at SIGHUP. It needs the new code too, to accept a job for a new task.
        Service("web", web, reload_signal=signal.SIGHUP, listener=listener),
        Service("scheduler", [*tickbook, "run_scheduler"]),
        *(
            Service(f"worker {n + 1}", worker, is_worker=True, reload_signal=signal.SIGUSR2)
            for n in range(workers)
        ),
    ]


def _environment(address: Address) -> dict[str, str]:
    env = {**os.environ, "TICKBOOK_BIND": str(address)}
    env.pop("TZ", None)  # Django has set it. Commands get the one that `up` was started with.
    if zone := original_tz():
        env["TZ"] = zone
    root = Path(scheduler_project.__file__).resolve().parents[1]
    if (root / "manage.py").exists():  # A checkout, which need not be installed.
        env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(root), env.get("PYTHONPATH")]))
    return env
