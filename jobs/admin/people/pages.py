"""Pages that are opened by who the user is, and not by a permission on their model."""

from typing import Any

from django.http import HttpRequest, HttpResponseBase

from runs.admin.common.pages import Page, Section


class PeopleSection(Section):
    why_not = ""

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        """For the index of a project's own admin."""
        return {"view": self.offered_to(request.user)}

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.offered_to(request.user)


class PeoplePage(Page):
    section: PeopleSection = None  # type: ignore[assignment]

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not self.section.offered_to(self.user):
            return self.refuse(403, "Not allowed", self.section.why_not)
        return super().dispatch(request, *args, **kwargs)

    def permissions(self) -> list[str]:
        return []
