"""How the console's pages join Django's admin.

A stock ModelAdmin counts its table, pages by offset, saves every column and loads all that a deletion
touches. So a Section takes only the login and the look from it, and has none of its views.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from django.contrib import admin
from django.core.exceptions import ObjectDoesNotExist
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import URLPattern, path, reverse
from django.views import View

from runs.access.callers import Caller
from runs.admin.common.form_guards.expired_logins import keep_form_over_login
from runs.admin.common.form_guards.repeated_forms import run_once
from runs.admin.common.form_guards.snapshots import FormState
from runs.admin.common.form_guards.stale_forms import StaleFormCheck

Route = tuple[str, str, type["Page"]]  # the path, the end of the URL's name, the page


class HeaderLink(NamedTuple):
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

    def links(self, user: Any) -> Iterator[HeaderLink]:
        if self.label and self.offered_to(user):
            yield HeaderLink(self.place, self.label, self.home())

    def get_urls(self) -> list[URLPattern]:
        return [path(route, self._view(page), name=self._name(name)) for route, name, page in self.pages]

    def url(self, name: str, *args: object) -> str:
        return reverse(f"admin:{self._name(name)}", args=args, current_app=self.admin_site.name)

    def permission(self, verb: str) -> str:
        return f"{self.opts.app_label}.{verb}_{self.opts.model_name}"

    def _view(self, page: type["Page"]) -> Any:
        view = self.admin_site.admin_view(page.as_view(section=self))
        instead = None if hasattr(page, "get") else self.home
        return keep_form_over_login(view, self.admin_site, page.write_only, instead)

    def _name(self, name: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{name}"


class Page(View):
    """A page of the console. Its POST runs once however often it is sent, and only on a fresh `state()`.

    A POST that did its work ends with a redirect, or with a page passed to `repeats.mark_done`.
    """

    section: Section = None  # type: ignore[assignment]  # as_view sets only attributes that exist
    # The permission on the section's model that the page needs, besides that to view it.
    needs = "view"
    about = ""  # what its address names, if not a row of the section's model
    write_only: Sequence[str] = ("password",)  # fields whose values are never kept or shown again
    post_only_reads = False
    _check: StaleFormCheck | None = None

    def state(self) -> FormState:
        """Read what this page's form would overwrite. A form that was opened on another state is refused."""
        return {}

    def lock(self) -> None:
        """Lock the rows that `state()` reads, so that nothing changes them between the check and the save."""
        raise NotImplementedError

    @property
    def atomic(self) -> bool:
        """Return whether a POST is one transaction. A page that has a state needs that."""
        return True

    def permissions(self) -> list[str]:
        return [self.section.permission(verb) for verb in ("view", self.needs)]

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        for permission in self.permissions():
            if not self.user.has_perm(permission):
                return self.refuse(403, "Not allowed", f"You need the permission {permission} for this.")
        try:
            if request.method == "POST" and not self.post_only_reads:
                return run_once(request, partial(self._handle, saving=True), atomic=self.atomic)
            return self._handle(saving=False)
        except ObjectDoesNotExist:
            return self.refuse(404, "Not found", f"This {self.subject} does not exist, or is another team's.")

    def _handle(self, *, saving: bool) -> HttpResponseBase:
        # The state is read before the form's values. The other order could pass old values for fresh ones.
        state = self.state()
        if state and saving:
            self.lock()
            state = self.state()
        self._check = StaleFormCheck(self.request, state, self.write_only)
        self.request = self._check.request
        return super().dispatch(self.request, *self.args, **self.kwargs)

    @property
    def subject(self) -> str:
        return self.about or str(self.section.opts.verbose_name)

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
            **(self._check.context(context.get("form"), self.subject) if self._check else {}),
        }
        return render(self.request, f"tickbook/{template}.html", shared | context, status=status)

    def refuse(self, status: int, title: str, why: str) -> HttpResponse:
        return self.show("refusal", title, status=status, why=why)
