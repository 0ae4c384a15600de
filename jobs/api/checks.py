"""Check that a project which serves the API has the apps that it needs."""

from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage, Error
from django.urls import URLResolver, get_resolver


def check_api(**_: Any) -> list[CheckMessage]:
    if not (getattr(settings, "ROOT_URLCONF", None) and _includes_api(get_resolver())):
        return []
    return [
        Error(
            f"The browser of Tickbook's API needs the app {app}.",
            hint=f"Add {app!r} to INSTALLED_APPS.",
            id="tickbook.E001",
        )
        for app in ("drf_spectacular", "drf_spectacular_sidecar")
        if not apps.is_installed(app)
    ]


def _includes_api(resolver: URLResolver) -> bool:
    included = (pattern for pattern in resolver.url_patterns if isinstance(pattern, URLResolver))
    return resolver.app_name == "tickbook_api" or any(map(_includes_api, included))
