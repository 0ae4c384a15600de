"""The entry point of `tickbook X`, `python manage.py X` and `python -m scheduler_project X`."""

import os
import sys

import django
from django import db
from django.conf import settings
from django.core.management import CommandError, execute_from_command_line

from runs.db.availability import describe_error, require_database
from runs.version import version
from scheduler_project.config.environment import BadSetting

# Without a check first, these commands of Django's would print a traceback, ask questions, or create a file.
_NEED_A_SCHEMA = {"changepassword", "clearsessions", "createsuperuser", "dumpdata", "flush", "loaddata"}
_NEED_A_DATABASE = {"dbshell", "runserver"}


def main() -> None:
    if sys.argv[1:] in (["--version"], ["version"]):  # Django would print its own version.
        print(version())
        return
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "scheduler_project.settings")
    # Make the user's tasks importable. They go last, so that their `jobs.py` cannot hide Tickbook's package.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        _run(sys.argv)
    except (BadSetting, CommandError, db.Error) as error:
        if "--traceback" in sys.argv:
            raise
        sys.exit(f"CommandError: {describe_error(error) if isinstance(error, db.Error) else error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _run(argv: list[str]) -> None:
    # Load the settings first. Django would report an error in them as "Unknown command".
    if not any(argument.startswith("--settings") for argument in argv):
        _ = settings.INSTALLED_APPS
        command = argv[1] if len(argv) > 1 and not {"-h", "--help"} & set(argv) else "help"
        if command in _NEED_A_SCHEMA | _NEED_A_DATABASE:
            django.setup()
            require_database(migrated=command in _NEED_A_SCHEMA)
    execute_from_command_line(argv)


if __name__ == "__main__":
    main()
