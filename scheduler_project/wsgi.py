"""The web server's application: `gunicorn scheduler_project.wsgi`."""

import logging
import os
import sys
from importlib import import_module

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.handlers.wsgi import WSGIHandler
from django.core.management.base import CommandError
from django.core.wsgi import get_wsgi_application
from django.db import connection

from runs.db.availability import DatabaseUnavailable, require_database
from runs.db.engines import FAILS_FAST
from scheduler_project.config.data_directory import SECRET_KEY_FILE
from scheduler_project.config.environment import BadSetting

# gunicorn stops on this exit status. On most others it restarts the worker for ever.
_APP_FAILED_TO_LOAD = 4


def _load() -> WSGIHandler:
    handler = get_wsgi_application()
    connection.settings_dict[FAILS_FAST] = True  # Every thread shares these settings.
    try:
        require_database()
        import_module("runs.secrets.decryption").warn_if_locked()  # Its models can be imported only now.
    except DatabaseUnavailable as error:
        logging.getLogger(__name__).warning("Starting without the database. %s", error)
    finally:
        connection.close()  # With --preload, forked workers would share it.
    try:
        _ = settings.SECRET_KEY
    except ImproperlyConfigured:
        file = settings.TICKBOOK_DATA_DIR / SECRET_KEY_FILE
        raise BadSetting(
            "SECRET_KEY", f"not set, and no key can be read from {file}. Set it, or run `migrate` here."
        ) from None
    return handler


os.environ.setdefault("DJANGO_SETTINGS_MODULE", "scheduler_project.settings")
try:
    application = _load()
except (BadSetting, CommandError) as error:
    print(error, file=sys.stderr)
    sys.exit(_APP_FAILED_TO_LOAD)
