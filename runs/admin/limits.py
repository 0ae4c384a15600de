"""The console's page that shows how full the quotas and limit keys of the viewer's teams are."""

from django import forms
from django.http import HttpRequest, HttpResponse

from runs.admin.common.forms import ConsoleForm
from runs.admin.common.pages import Page
from runs.admin.common.pagination import PAGE_SIZE
from runs.limits.usage import KeyPosition, key_usage, mark_used_up_rates, quota_usage


class LimitFilters(ConsoleForm):
    team = forms.CharField(required=False)
    key = forms.CharField(required=False)


class LimitList(Page):
    def get(self, request: HttpRequest) -> HttpResponse:
        filters, after = LimitFilters(request.GET), KeyPosition.parse(request.GET.get("after", ""))
        teams = self.caller.team_names_matching(filters.cleaned_data["team"]) if filters.is_valid() else {}
        key = filters.cleaned_data.get("key")
        keys = key_usage(teams, PAGE_SIZE + 1, after, key=key)
        mark_used_up_rates(keys, self.caller.now)
        quotas = [] if after or key else quota_usage(teams, PAGE_SIZE + 1, self.caller.now)
        last = keys[PAGE_SIZE - 1] if len(keys) > PAGE_SIZE else None
        return self.render(
            "limits/list",
            "Limits",
            filters=filters,
            quotas=quotas[:PAGE_SIZE],
            more_quotas=len(quotas) > PAGE_SIZE,
            keys=keys[:PAGE_SIZE],
            next_position=last and str(KeyPosition(last.team, last.key)),
        )
