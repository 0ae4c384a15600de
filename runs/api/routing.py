"""A router for which the trailing slash is optional, and the view for unknown URLs."""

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
    """Answers 404, but only after authentication, so that strangers cannot learn which routes exist."""

    schema = None

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        raise NotFound(f"There is no such route. They are listed at {reverse('tickbook_api:docs')}/.")
