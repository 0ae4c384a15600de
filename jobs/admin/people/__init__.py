"""Teams, their members and API tokens."""

from django.contrib.admin import AdminSite


def register(site: AdminSite) -> None:
    pass
