"""The condition of the indexes through which a loop step takes each team's first rows."""

from django.db.models import Q

# Every team passes this. It keeps such an index from the queries that do not name it: with outdated
# statistics, PostgreSQL would read the whole index for them, in place of the one that they need.
BY_TEAM = ~Q(team_id=0)
