"""The product's settings, made quick. `plugin.py` has prepared the environment that they read."""

import secrets

from scheduler_project.settings import *  # noqa: F403
from scheduler_project.settings import DATABASES

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # Or each test client would list every static file.

_database = DATABASES["default"]
if "sqlite" in _database["ENGINE"]:
    # A file, so that real processes can share it with the test.
    _database["TEST"] = {"NAME": _database["NAME"]}
else:
    # Unique, so that several runs can share a server.
    _database["TEST"] = {"NAME": f"tickbook_test_{secrets.token_hex(4)}"}
