"""Settings, from the environment or `.env`; docs/operations.md lists them. Importing creates nothing."""

from pathlib import Path

from runs.conf import DEFAULTS
from scheduler_project import data_folder, logs, mail
from scheduler_project.address import Address
from scheduler_project.database import url as database_url
from scheduler_project.environment import (
    certificates,
    flag,
    load_env_file,
    modules,
    networks,
    number,
    path,
    read,
    web_address,
    whole,
    words,
)

load_env_file()

_DAY = 86_400
_PACKAGE = Path(__file__).resolve().parent

TICKBOOK_LEASE_SECONDS = read("TICKBOOK_LEASE_SECONDS", number(3, _DAY), DEFAULTS["TICKBOOK_LEASE_SECONDS"])
TICKBOOK_TICK_SECONDS = read("TICKBOOK_TICK_SECONDS", number(0, _DAY), DEFAULTS["TICKBOOK_TICK_SECONDS"])
TICKBOOK_SHUTDOWN_SECONDS = read(
    "TICKBOOK_SHUTDOWN_SECONDS", number(0, _DAY), DEFAULTS["TICKBOOK_SHUTDOWN_SECONDS"]
)
TICKBOOK_TASK_MODULES = read("TICKBOOK_TASK_MODULES", modules, DEFAULTS["TICKBOOK_TASK_MODULES"])
TICKBOOK_HTTP_ALLOW = read("TICKBOOK_HTTP_ALLOW", networks, DEFAULTS["TICKBOOK_HTTP_ALLOW"])
TICKBOOK_CATCHUP_PER_SECOND = read(
    "TICKBOOK_CATCHUP_PER_SECOND", number(0, 1_000_000), DEFAULTS["TICKBOOK_CATCHUP_PER_SECOND"]
)
TICKBOOK_RETENTION_DAYS = read(
    "TICKBOOK_RETENTION_DAYS", number(0, 36_500), DEFAULTS["TICKBOOK_RETENTION_DAYS"]
)
TICKBOOK_CA_BUNDLE = read("TICKBOOK_CA_BUNDLE", certificates, DEFAULTS["TICKBOOK_CA_BUNDLE"])
TICKBOOK_API_REQUESTS_PER_MINUTE = read(
    "TICKBOOK_API_REQUESTS_PER_MINUTE", whole(0, 100_000_000), DEFAULTS["TICKBOOK_API_REQUESTS_PER_MINUTE"]
)
TICKBOOK_HEARTBEAT_URL = read("TICKBOOK_HEARTBEAT_URL", web_address, DEFAULTS["TICKBOOK_HEARTBEAT_URL"])
TICKBOOK_URL = read("TICKBOOK_URL", web_address, DEFAULTS["TICKBOOK_URL"])
TICKBOOK_DATA_DIR = read("TICKBOOK_DATA_DIR", path, path(".tickbook"))
TICKBOOK_BIND = read("TICKBOOK_BIND", Address.parse, Address("127.0.0.1", 8000))

DEBUG = read("DEBUG", flag, False)
SECRET_KEY = read("SECRET_KEY", str, "") or data_folder.stored_key(
    TICKBOOK_DATA_DIR / data_folder.SECRET_KEY_FILE
)
TICKBOOK_ENCRYPTION_KEYS = data_folder.encryption_keys(TICKBOOK_DATA_DIR)
ALLOWED_HOSTS = [*read("ALLOWED_HOSTS", words, ["localhost", "127.0.0.1", "[::1]"]), *TICKBOOK_BIND.names]

DATABASES = {
    "default": read(
        "DATABASE_URL", database_url.parse, database_url.sqlite(TICKBOOK_DATA_DIR / "tickbook.sqlite3")
    )
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.admin.apps.SimpleAdminConfig",  # urls.py discovers the admin modules.
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "rest_framework",
    "django_filters",
    "knox",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "django_tasks",
    "runs",
    "jobs",
    "scheduler_project",
]

MIDDLEWARE = [
    "scheduler_project.health.middleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

ROOT_URLCONF = "scheduler_project.urls"
WSGI_APPLICATION = "scheduler_project.wsgi.application"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # A wheel carries the checkout's top-level templates/ inside this package.
        "DIRS": [(_PACKAGE if (_PACKAGE / "templates").is_dir() else _PACKAGE.parent) / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

STATIC_URL = "static/"
WHITENOISE_USE_FINDERS = True  # Serves each app's static/ where it lies, with no collectstatic step.

LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
# Browsers share cookies between ports: under its usual name, a login here would end one in another project.
SESSION_COOKIE_NAME = "tickbook_session"

TASKS = {"default": {"BACKEND": "runs.backend.TickbookBackend", "QUEUES": []}}

vars().update(read("EMAIL_URL", mail.parse, mail.LOCAL))
DEFAULT_FROM_EMAIL = read("DEFAULT_FROM_EMAIL", mail.sender, mail.default_sender())

USE_TZ = True
TIME_ZONE = "UTC"

LOGGING = logs.configuration(
    read("TICKBOOK_LOG_FORMAT", logs.style, "text"), read("TICKBOOK_LOG_LEVEL", logs.level, "INFO")
)
