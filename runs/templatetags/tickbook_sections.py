"""The links in the console's header."""

from django import template
from django.contrib import admin
from django.http import HttpRequest

from runs.admin.pages import Link, Section

register = template.Library()


@register.simple_tag
def sections(request: HttpRequest) -> list[Link]:
    found = (each for each in admin.site._registry.values() if isinstance(each, Section))
    return sorted(link for section in found for link in section.links(request.user))
