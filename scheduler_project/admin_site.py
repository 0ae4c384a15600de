"""Django's admin site, without its pages for users and groups: the console has its own."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.apps import SimpleAdminConfig


class ConsoleSite(admin.AdminSite):
    def register(self, model_or_iterable: Any, admin_class: Any = None, **options: Any) -> None:
        # Asked to delete a group, the stock page would load every job of that team.
        if getattr(admin_class, "__module__", None) != "django.contrib.auth.admin":
            super().register(model_or_iterable, admin_class, **options)


class ConsoleConfig(SimpleAdminConfig):
    default_site = "scheduler_project.admin_site.ConsoleSite"
