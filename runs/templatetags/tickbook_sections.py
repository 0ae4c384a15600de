"""The links in the console's header."""

from typing import TYPE_CHECKING

from django import template
from django.contrib import admin
from django.http import HttpRequest

if TYPE_CHECKING:
    from runs.admin.common.pages import HeaderLink

register = template.Library()


@register.simple_tag
def sections(request: HttpRequest) -> list["HeaderLink"]:
    # Django imports every tag library, also in a project without the admin, where the console cannot load.
    from runs.admin.common.pages import Section

    found = (each for each in admin.site._registry.values() if isinstance(each, Section))
    return sorted(link for section in found for link in section.links(request.user))
