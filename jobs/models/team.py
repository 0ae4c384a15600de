from django.contrib.auth.models import Group


class Team(Group):
    """Gives the console's pages for teams an address of their own, beside a project's pages for groups."""

    class Meta:
        proxy = True
        default_permissions = ()
