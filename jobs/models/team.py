from django.contrib.auth.models import Group


class Team(Group):
    """A team is a Django group. This proxy gives the console's team pages URLs apart from those of groups."""

    class Meta:
        proxy = True
        default_permissions = ()
