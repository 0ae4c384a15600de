import os

import environ

SECRET_KEY = "only for tests"
DEBUG = True
ALLOWED_HOSTS = ["127.0.0.1"]
ROOT_URLCONF = "project.urls"
STATIC_URL = "assets/"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
AUTH_USER_MODEL = "shop.Customer"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
TIME_ZONE = "Asia/Kathmandu"
USE_THOUSAND_SEPARATOR = True
EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
EMAIL_FILE_PATH = "mail"

SHOP_STAGE = "development"
SHOP_LISTENS = False

INSTALLED_APPS = [
    # Before the admin, so that any override of its templates would show.
    "runs",
    "jobs",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "shop",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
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

DATABASES = {"default": {**environ.Env.db_url_config(os.environ["SHOP_DATABASE"]), "ATOMIC_REQUESTS": True}}
if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 30,
        "init_command": "PRAGMA journal_mode=WAL",
    }
    DATABASES["default"]["TEST"] = {"NAME": "test.sqlite3"}

# For the shop's own API. Each of these would break Tickbook's, if it took them.
REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.AllowAny"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.StaticHTMLRenderer"],
    "DEFAULT_PAGINATION_CLASS": "rest_framework.pagination.LimitOffsetPagination",
    "DEFAULT_THROTTLE_CLASSES": ["rest_framework.throttling.UserRateThrottle"],
    "DEFAULT_THROTTLE_RATES": {"user": "1/day"},
    "DEFAULT_VERSIONING_CLASS": "rest_framework.versioning.NamespaceVersioning",
    "ALLOWED_VERSIONS": ["shop"],
    "DATETIME_FORMAT": "%d.%m.%Y",
    "PAGE_SIZE": 1,
}

TASKS = {
    "default": {"BACKEND": "runs.backend.TickbookBackend", "OPTIONS": {"team": "shop", "backoff_seconds": 0}},
    "once": {"BACKEND": "runs.backend.TickbookBackend", "OPTIONS": {"team": "once", "max_attempts": 1}},
    "hasty": {
        "BACKEND": "runs.backend.TickbookBackend",
        "OPTIONS": {"team": "hasty", "max_attempts": 1, "timeout_seconds": 1},
    },
}
TICKBOOK_TASK_MODULES = ["shop.older_tasks"]
TICKBOOK_ENCRYPTION_KEYS = ["only-for-tests-" * 3]
