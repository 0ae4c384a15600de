"""Django's admin site, with its own pages for users and groups made safe."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.apps import SimpleAdminConfig
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect


class _ForSuperusers(admin.ModelAdmin):  # type: ignore[type-arg]
    """No lesser permission would do: whoever hands out rights can take them all."""

    def has_module_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return bool(request.user.is_superuser)

    has_view_permission = has_add_permission = has_module_permission
    has_change_permission = has_delete_permission = has_module_permission

    def get_queryset(self, request: HttpRequest) -> Any:
        if not request.user.is_superuser:  # A row's history tells whether it exists before any other check.
            raise PermissionDenied
        if "%00" in request.GET.urlencode():
            raise BadRequest("A filter must not contain a NUL character.")
        return super().get_queryset(request)


class _ForTeams(_ForSuperusers):
    """Django's own ways to delete a group would load every job of that team, and overlook its runs."""

    actions = None

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        team = self.get_object(request, object_id)
        if team is None:
            return super().delete_view(request, object_id, extra_context)
        return redirect("admin:tickbook_jobs_team_delete", team.pk)


_GUARDS = {"auth.User": _ForSuperusers, "auth.Group": _ForTeams}


class ConsoleSite(admin.AdminSite):
    def register(self, model_or_iterable: Any, admin_class: Any = None, **options: Any) -> None:
        if getattr(admin_class, "__module__", None) == "django.contrib.auth.admin":
            (model,) = model_or_iterable
            admin_class = type(admin_class.__name__, (_GUARDS[model._meta.label], admin_class), {})
        super().register(model_or_iterable, admin_class, **options)


class ConsoleConfig(SimpleAdminConfig):
    default_site = "scheduler_project.admin_site.ConsoleSite"
