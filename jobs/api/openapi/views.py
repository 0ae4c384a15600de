"""`schema/` and `docs/`. They hold none of an installation's data, so anyone may read them."""

from functools import cache
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.encoding import escape_uri_path
from django.views.decorators.http import require_safe
from drf_spectacular.renderers import OpenApiYamlRenderer

from jobs.api.openapi.generator import Generator
from runs.api.base import exempt_from_project_defaults


@cache
def _document() -> Any:
    return Generator().get_schema()


@exempt_from_project_defaults
@require_safe
def schema(request: HttpRequest) -> HttpResponse:
    prefix = escape_uri_path(request.path.rpartition("/api/v1/")[0])  # From a proxy or a host project.
    document = {**_document(), "servers": [{"url": prefix or "/"}]}
    match request.GET.get("format", "json"):
        case "json":
            return JsonResponse(document)
        case "yaml":
            return HttpResponse(OpenApiYamlRenderer().render(document), "application/yaml")  # type: ignore[no-untyped-call]
    return JsonResponse({"format": ["Choose one of: json, yaml."]}, status=400)


@exempt_from_project_defaults
@require_safe
def docs(request: HttpRequest) -> HttpResponse:
    return render(request, "tickbook/api/docs.html")
