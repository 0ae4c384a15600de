"""Routes that answer with or without the final slash, and the answer where there is no route."""

from typing import Any

from django.urls import reverse
from rest_framework.exceptions import NotFound
from rest_framework.request import Request
from rest_framework.routers import SimpleRouter

from runs.api.base import BaseView


class Router(SimpleRouter):
    def __init__(self) -> None:
        super().__init__()
        self.trailing_slash = "/?"


class NoRoute(BaseView):
    """Only a caller who is authenticated learns which routes exist."""

    schema = None

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        raise NotFound(f"There is no such route. They are listed at {reverse('tickbook_api:docs')}/.")
