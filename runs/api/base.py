"""What every route does before its own work. Nothing here depends on a project's REST_FRAMEWORK setting."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from django.contrib.auth.models import Group
from django.db.models import QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from django_filters.utils import translate_validation
from rest_framework.exceptions import NotFound
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.parsers import JSONParser
from rest_framework.permissions import SAFE_METHODS, IsAuthenticated
from rest_framework.renderers import BaseRenderer, JSONRenderer
from rest_framework.request import Request
from rest_framework.views import APIView
from rest_framework.viewsets import GenericViewSet

from runs.access.callers import Caller, visible_to
from runs.api import errors
from runs.api.authentication import BearerAuthentication, ConsoleAuthentication
from runs.api.exemptions import exempt_from_project_defaults
from runs.api.openapi.route_schema import RouteSchema
from runs.api.pagination import NewestFirstPagination
from runs.api.rate_limit import RateLimitThrottle
from runs.api.request_body import MIB, read_json
from runs.db.paging import IdFinder
from runs.errors import Forbidden, Invalid
from runs.formats.validation import StrictSerializer

ID_PATTERN = "[0-9]{1,18}"  # A longer number is no route, and so never reaches the database.


class AsciiJsonRenderer(JSONRenderer):
    ensure_ascii = True  # An error may quote a lone surrogate, which UTF-8 cannot hold.


class JsonOnlyNegotiation(DefaultContentNegotiation):
    def select_renderer(
        self, request: Request, renderers: Iterable[BaseRenderer], format_suffix: str | None = None
    ) -> tuple[BaseRenderer, str]:
        return next(iter(renderers)), "application/json"


class BaseView(APIView):
    authentication_classes = [BearerAuthentication, ConsoleAuthentication]
    permission_classes = [IsAuthenticated]
    throttle_classes = [RateLimitThrottle]
    parser_classes = [JSONParser]
    renderer_classes = [AsciiJsonRenderer]
    content_negotiation_class = JsonOnlyNegotiation
    metadata_class = None
    versioning_class = None
    schema: Any = RouteSchema()

    @classmethod
    def as_view(cls, **options: Any) -> Any:
        return exempt_from_project_defaults(super().as_view(**options))

    def get_exception_handler(self) -> Callable[..., Any]:
        return errors.handle_exception


class BaseViewSet(GenericViewSet[Any], BaseView):
    """Checks the caller (401), their rate (429), the address (404), the permission (403), the input (400)."""

    pagination_class = NewestFirstPagination
    filter_backends = [DjangoFilterBackend]
    filterset_class: Any = None
    lookup_url_kwarg = "id"
    lookup_value_regex = ID_PATTERN

    # Each action's permission, or None if any account will do. An action that is not here fails.
    needs: Mapping[str, str | None] = {}
    max_body = 8 * MIB
    takes_list = False
    body: Any

    @classmethod
    def as_view(cls, actions: Any = None, **options: Any) -> Any:
        """With no schema, a route stays out of a host project's own OpenAPI document."""
        return exempt_from_project_defaults(super().as_view(actions, **options | {"schema": None}))

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if self.action in (None, "metadata"):
            return  # 405 follows
        self.locate()
        permission = self.needs[self.action]
        if permission and not request.user.has_perm(permission):
            raise Forbidden({"detail": f"You need the permission {permission} for this."})
        self._check_query()
        if request.method not in SAFE_METHODS:
            self.body = read_json(request._request, self.max_body)
            if not (self.takes_list or isinstance(self.body, dict)):
                raise Invalid({"detail": "Give a JSON object."})

    def locate(self) -> None:
        """Find what the address names, or raise NotFound."""

    def find(self, rows: QuerySet[Any], what: str, **lookup: object) -> Any:
        """The row, if it belongs to one of the caller's teams."""
        for row in visible_to(rows, self.request.user).filter(**lookup):
            return row
        raise NotFound(f"There is no {what}.")

    def find_team(self, name: str | None = None) -> Group:
        """The team in the path or in `?team=`, else the one to assume. Another's is a 404."""
        name = name or self.request.query_params.get("team") or None
        try:
            return self.caller().team(name)
        except Invalid as error:
            if name:
                raise NotFound(error.errors) from None
            raise

    def query_parameters(self) -> list[str]:
        if self.action != "list":
            return []
        return [*(self.filterset_class.base_filters if self.filterset_class else ()), "page_size", "cursor"]

    def filter_queryset(self, queryset: Any) -> Any:
        """A filter set only reads and documents the parameters. `finder` applies them."""
        return queryset

    def finder(self) -> IdFinder | None:
        """What chooses the rows of a list, unless it shows them all."""
        return None

    def filters(self) -> dict[str, Any]:
        given = self.filterset_class(self.request.query_params, self.queryset)
        if not given.is_valid():
            raise translate_validation(given.errors)
        return dict(given.form.cleaned_data)

    def caller(self) -> Caller:
        return Caller.of(self.request.user)

    def read(self, serializer: type[StrictSerializer] = StrictSerializer) -> dict[str, Any]:
        """The body's fields. By default there may be none."""
        return serializer().read(self.body)

    def _check_query(self) -> None:
        known = self.query_parameters()
        problems = {}
        for name, values in self.request.query_params.lists():
            if name not in known:
                problems[name[:100]] = f"Unknown parameter. This route takes: {', '.join(known) or 'none'}."
            elif len(values) > 1:
                problems[name] = "Give this only once."
            elif "\0" in values[0]:
                problems[name] = "Text must not contain a NUL character (U+0000)."
            elif not values[0].strip() and name != "search":  # an empty filter would match everything
                problems[name] = "Give a value, or leave this out."
        if problems:
            raise Invalid(problems)
