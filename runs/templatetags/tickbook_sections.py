"""The links in the console's header."""

from django import template
from django.contrib import admin
from django.http import HttpRequest

from runs.admin.pages import Section

register = template.Library()


@register.simple_tag
def sections(request: HttpRequest) -> list[Section]:
    found = (each for each in admin.site._registry.values() if isinstance(each, Section) and each.label)
    return sorted((each for each in found if each.offered_to(request.user)), key=lambda each: each.place)
