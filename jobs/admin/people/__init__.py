"""Teams, accounts and API tokens. A project's own pages for users and groups are left alone."""

from typing import Any

from django.contrib.admin import AdminSite

from jobs.admin.people.accounts import AccountList, AccountPage
from jobs.admin.people.pages import PeopleSection
from jobs.admin.people.teams import DeleteTeam, TeamList, TeamPage
from jobs.admin.people.tokens import AddToken, RevokeToken, TokenList
from jobs.models import Team
from jobs.people.roles import APP_LABELS
from runs.models.token import Token


class TeamSection(PeopleSection):
    label, place = "Teams", 70
    pages = [
        ("", "changelist", TeamList),
        ("add/", "add", TeamPage),
        ("<int:pk>/change/", "change", TeamPage),
        ("<int:pk>/delete/", "delete", DeleteTeam),
        ("accounts/", "accounts", AccountList),
        ("accounts/add/", "add_account", AccountPage),
        ("accounts/<path:pk>/change/", "account", AccountPage),
    ]
    why_not = "Only a superuser can manage teams and accounts."

    def offered_to(self, user: Any) -> bool:
        # No lesser permission would do: whoever hands out rights can take them all.
        return bool(user.is_superuser)


class TokenSection(PeopleSection):
    label, place = "Tokens", 80
    pages = [
        ("", "changelist", TokenList),
        ("add/", "add", AddToken),
        ("<int:pk>/delete/", "delete", RevokeToken),
    ]
    why_not = "You need a role before you can have a token."

    def offered_to(self, user: Any) -> bool:
        return any(map(user.has_module_perms, APP_LABELS))


def register(site: AdminSite) -> None:
    site.register(Team, TeamSection)
    site.register(Token, TokenSection)
