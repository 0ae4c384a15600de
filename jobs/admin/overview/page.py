"""Gathers the overview's parts, each only if the viewer may see it."""

from collections.abc import Sequence
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from jobs.admin.overview import activity, backlog, failures, forecast_chart, unserved_queues
from jobs.admin.overview.status import OverallStatus
from jobs.models import JobSearchRow
from jobs.monitoring import health
from jobs.monitoring.forecast import forecast
from jobs.people.roles import VIEW_JOB
from jobs.scheduler import clock_steps
from runs import metrics
from runs.access.callers import team_ids_of, visible_to
from runs.access.permissions import VIEW_QUEUE, VIEW_RUN
from runs.admin.common.pages import Page
from runs.db.transactions import has_rows
from runs.loop import presence
from runs.models.states import ProcessRole

_MINUTES = 60
_MOST_PROCESSES = 12
_NO_ROLE = "You have no permissions yet to see jobs or runs. Ask an administrator for a team and a role."
_NO_TEAM = "You belong to no team, so there is nothing to show you. Ask an administrator to add you to one."


class Overview(Page):
    label = "Overview"

    def permissions(self) -> list[str]:
        return []  # Everyone lands here after logging in.

    def get(self, request: HttpRequest) -> HttpResponse:
        sees_jobs, sees_runs = self.user.has_perm(VIEW_JOB), self.user.has_perm(VIEW_RUN)
        if not (sees_jobs or sees_runs):
            return self._nothing_to_show(_NO_ROLE)
        teams = team_ids_of(self.user)
        if teams is not None and not teams:  # "All is well" would be true only of nothing.
            return self._nothing_to_show(_NO_TEAM)
        context = self._gather(teams, sees_jobs, sees_runs)
        if "refresh" in request.GET:  # Without the frame, which would use up messages meant for other pages.
            return render(request, "tickbook/overview/body.html", context)
        return self.show("overview/page", self.label, here=self.label, **context)

    def _nothing_to_show(self, why: str) -> HttpResponse:
        return self.show("refusal", self.label, here=self.label, why=why)

    def _gather(self, teams: Sequence[int] | None, sees_jobs: bool, sees_runs: bool) -> dict[str, Any]:
        now = self.caller.now
        live = list(presence.live(now))
        verdict = OverallStatus(self.user, health.problems(now))
        verdict.weigh_processes(live)
        verdict.weigh_clock(clock_steps.last_step(now), now)
        context: dict[str, Any] = {
            "now": now,
            "verdict": verdict,
            "schedulers": sum(process.role == ProcessRole.SCHEDULER for process in live),
            "workers": sum(process.role == ProcessRole.WORKER for process in live),
        }
        if self.user.has_perm(VIEW_QUEUE):  # Like a worker's queues, it tells of every team's work.
            context["scheduler_lag"] = health.scheduler_lag(now)
        if sees_runs:
            context["processes"] = live[:_MOST_PROCESSES]
            context["more_processes"] = max(len(live) - _MOST_PROCESSES, 0)
            minutes = metrics.minutes(teams, now, _MINUTES)
            context["activity"] = activity.Activity(minutes)
            named = unserved_queues.queues(self.user, live) if sees_jobs else set()
            context["backlog"] = backlog.read(teams, now, minutes, live, named)
            verdict.weigh_backlog(context["backlog"])
            verdict.weigh_activity(context["activity"])
        if sees_jobs:
            context["jobless"] = not has_rows(visible_to(JobSearchRow.objects.order_by("team_id"), self.user))
            context["failing"] = failures.failing(self.user)
            context["undelivered"] = failures.undelivered(self.user, now)
            context["forecast"] = forecast_chart.ForecastChart(forecast(self.user, now))
            verdict.weigh_troubles(context["failing"], context["undelivered"])
        return context
