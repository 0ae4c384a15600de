"""How the console's pages join Django's admin.

A stock ModelAdmin counts its table, pages by offset, saves every column and loads all that a deletion
touches. So a Section takes only the login and the look from it, and has none of its views.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from django.contrib import admin
from django.core.exceptions import ObjectDoesNotExist
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import URLPattern, path, reverse
from django.views import View

from runs.access import Caller

Route = tuple[str, str, type["Page"]]  # the path, the end of the URL's name, the page


class Link(NamedTuple):
    """In the header."""

    place: int
    label: str
    url: str


class Section(admin.ModelAdmin):  # type: ignore[type-arg]
    pages: Sequence[Route] = ()
    # Its link in the header, and how far to the right that stands.
    label = ""
    place = 0

    def home(self) -> str:
        return self.url("changelist")

    def offered_to(self, user: Any) -> bool:
        return bool(user.has_perm(self.permission("view")))

    def links(self, user: Any) -> Iterator[Link]:
        if self.label and self.offered_to(user):
            yield Link(self.place, self.label, self.home())

    def get_urls(self) -> list[URLPattern]:
        return [
            path(route, self.admin_site.admin_view(page.as_view(section=self)), name=self._name(name))
            for route, name, page in self.pages
        ]

    def url(self, name: str, *args: object) -> str:
        return reverse(f"admin:{self._name(name)}", args=args, current_app=self.admin_site.name)

    def permission(self, verb: str) -> str:
        return f"{self.opts.app_label}.{verb}_{self.opts.model_name}"

    def _name(self, name: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{name}"


class Page(View):
    section: Section = None  # type: ignore[assignment]  # as_view sets only attributes that exist
    # The permission on the section's model that the page needs, besides that to view it.
    needs = "view"
    about = ""  # what its address names, if not a row of the section's model

    def permissions(self) -> list[str]:
        return [self.section.permission(verb) for verb in ("view", self.needs)]

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        for permission in self.permissions():
            if not self.user.has_perm(permission):
                return self.refuse(403, "Not allowed", f"You need the permission {permission} for this.")
        try:
            return super().dispatch(request, *args, **kwargs)
        except ObjectDoesNotExist:
            why = f"This {self.about or self.section.opts.verbose_name} does not exist, or is another team's."
            return self.refuse(404, "Not found", why)

    @property
    def user(self) -> Any:
        return self.request.user

    @property
    def posted(self) -> Any:
        """The data to bind a form to."""
        return self.request.POST if self.request.method == "POST" else None

    @cached_property
    def caller(self) -> Caller:
        return Caller.of(self.user)

    def show(self, template: str, title: str, *, status: int = 200, **context: Any) -> HttpResponse:
        self.request.current_app = self.section.admin_site.name
        shared = {
            **self.section.admin_site.each_context(self.request),
            "opts": self.section.opts,
            "here": self.section.label,
            "title": title,
            "now": self.caller.now,
        }
        return render(self.request, f"tickbook/{template}.html", shared | context, status=status)

    def refuse(self, status: int, title: str, why: str) -> HttpResponse:
        return self.show("refusal", title, status=status, why=why)
