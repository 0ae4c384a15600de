"""Settings, from the environment or `.env`; docs/operations.md lists them. Importing creates nothing."""

from datetime import timedelta
from pathlib import Path

from runs.conf import DEFAULTS
from scheduler_project.config import data_directory, logs, mail, public_url
from scheduler_project.config.environment import (
    certificates,
    flag,
    load_env_file,
    modules,
    networks,
    number,
    path,
    read,
    tasks_by_team,
    web_address,
    whole,
    words,
)
from scheduler_project.database import url as database_url
from scheduler_project.supervisor.address import Address

load_env_file()

_DAY = 86_400
_PACKAGE = Path(__file__).resolve().parent

TICKBOOK_LEASE_SECONDS = read("TICKBOOK_LEASE_SECONDS", number(3, _DAY), DEFAULTS["TICKBOOK_LEASE_SECONDS"])
TICKBOOK_MAX_LEASE_SECONDS = read(
    "TICKBOOK_MAX_LEASE_SECONDS", number(0, _DAY), DEFAULTS["TICKBOOK_MAX_LEASE_SECONDS"]
)
TICKBOOK_TICK_SECONDS = read("TICKBOOK_TICK_SECONDS", number(0, _DAY), DEFAULTS["TICKBOOK_TICK_SECONDS"])
TICKBOOK_SHUTDOWN_SECONDS = read(
    "TICKBOOK_SHUTDOWN_SECONDS", number(0, _DAY), DEFAULTS["TICKBOOK_SHUTDOWN_SECONDS"]
)
TICKBOOK_TASK_MODULES = read("TICKBOOK_TASK_MODULES", modules, DEFAULTS["TICKBOOK_TASK_MODULES"])
TICKBOOK_TASK_MAX_MEMORY_MB = read(
    "TICKBOOK_TASK_MAX_MEMORY_MB", whole(0, 10_000_000), DEFAULTS["TICKBOOK_TASK_MAX_MEMORY_MB"]
)
TICKBOOK_COMMAND_MAX_MEMORY_MB = read(
    "TICKBOOK_COMMAND_MAX_MEMORY_MB", whole(0, 10_000_000), DEFAULTS["TICKBOOK_COMMAND_MAX_MEMORY_MB"]
)
TICKBOOK_TEAM_TASKS = read("TICKBOOK_TEAM_TASKS", tasks_by_team, DEFAULTS["TICKBOOK_TEAM_TASKS"])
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
TICKBOOK_URL = read("TICKBOOK_URL", public_url.parse, DEFAULTS["TICKBOOK_URL"])
TICKBOOK_PROXIES = read("TICKBOOK_PROXIES", whole(0, 10), 0)
TICKBOOK_ALIVE_FILE = read("TICKBOOK_ALIVE_FILE", path, DEFAULTS["TICKBOOK_ALIVE_FILE"])
TICKBOOK_DATA_DIR = read("TICKBOOK_DATA_DIR", path, path(".tickbook"))
TICKBOOK_BIND = read("TICKBOOK_BIND", Address.parse, Address("127.0.0.1", 8000))

DEBUG = read("DEBUG", flag, False)
SECRET_KEY = read("SECRET_KEY", str, "") or data_directory.stored_key(
    TICKBOOK_DATA_DIR / data_directory.SECRET_KEY_FILE
)
TICKBOOK_ENCRYPTION_KEYS = data_directory.encryption_keys(TICKBOOK_DATA_DIR)
ALLOWED_HOSTS = [
    *read("ALLOWED_HOSTS", words, ["localhost", "127.0.0.1", "[::1]"]),
    *TICKBOOK_BIND.names,
    *public_url.hosts(TICKBOOK_URL),
]
CSRF_TRUSTED_ORIGINS = public_url.origins(TICKBOOK_URL)

SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = TICKBOOK_URL.startswith("https://")
SECURE_SSL_HOST = public_url.authority(TICKBOOK_URL) if SECURE_SSL_REDIRECT else None
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if TICKBOOK_PROXIES else None
SECURE_HSTS_SECONDS = read("SECURE_HSTS_SECONDS", whole(0, 3650 * _DAY), SECURE_SSL_REDIRECT * 365 * _DAY)
# Under a path, Tickbook is a guest on its host, and cannot speak for the names below that.
SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = not public_url.has_path(TICKBOOK_URL)

DATABASES = {
    "default": read(
        "DATABASE_URL", database_url.parse, database_url.sqlite(TICKBOOK_DATA_DIR / "tickbook.sqlite3")
    )
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "scheduler_project.web.admin_site.ConsoleConfig",  # urls.py discovers the admin modules.
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "rest_framework",
    "django_filters",
    "axes",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "django_tasks",
    "runs",
    "jobs",
    "scheduler_project",
]

MIDDLEWARE = [
    "scheduler_project.web.health.middleware",
    "scheduler_project.web.proxy.middleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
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

AUTHENTICATION_BACKENDS = [
    "scheduler_project.web.logins.LoginThrottle",
    "django.contrib.auth.backends.ModelBackend",
]
# By both together: a stranger can shut neither an account everywhere, nor an office's address to everyone.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = "scheduler_project.web.proxy.client_address"
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_RESET_ON_SUCCESS = True
AXES_LOCKOUT_TEMPLATE = "tickbook/people/locked_out.html"
AXES_ENABLE_RETRY_AFTER_HEADER = True
AXES_SENSITIVE_PARAMETERS: list[str] = []  # The log names the account and the address, and never a password.
AXES_DISABLE_ACCESS_LOG = True  # Nothing would prune it.
AXES_ENABLE_ADMIN = AXES_VERBOSE = False

SPECTACULAR_SETTINGS = {
    "DEFAULT_GENERATOR_CLASS": "jobs.api.openapi.generator.Generator"
}  # for `spectacular`

TASKS = {"default": {"BACKEND": "runs.backend.TickbookBackend", "QUEUES": []}}

vars().update(mail.for_this_django(read("EMAIL_URL", mail.parse, mail.LOCAL)))
DEFAULT_FROM_EMAIL = read("DEFAULT_FROM_EMAIL", mail.sender, mail.default_sender())

USE_TZ = True
TIME_ZONE = "UTC"

LOGGING = logs.configuration(
    read("TICKBOOK_LOG_FORMAT", logs.style, "text"), read("TICKBOOK_LOG_LEVEL", logs.level, "INFO")
)
