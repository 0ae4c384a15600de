"""The console's pages for jobs. They change nothing themselves: each calls `jobs.operations`."""

from collections.abc import Iterator
from typing import Any

from django.contrib import admin

from jobs.admin import people
from jobs.admin.alerts import AlertSection
from jobs.admin.backfill import BackfillPage
from jobs.admin.editing import AddJob, EditJob
from jobs.admin.explain import ExplainPage
from jobs.admin.job_actions import (
    CancelJobs,
    DeleteJob,
    DismissIncidents,
    PauseJobs,
    ResumeJobs,
    RunJobs,
    SendTestAlert,
)
from jobs.admin.job_list import JobList
from jobs.admin.job_page import JobPage
from jobs.admin.lookup import links_to_jobs
from jobs.admin.overview import Overview
from jobs.admin.preview import Preview
from jobs.admin.trail import TrailPage
from jobs.models import Alert, Job
from runs.admin import job_links
from runs.admin.pages import Link, Section


@admin.register(Job)
class JobSection(Section):
    label, place = "Jobs", 10
    pages = [
        ("", "changelist", JobList),
        ("overview/", "overview", Overview),
        ("add/", "add", AddJob),
        ("preview/", "preview", Preview),
        ("<int:pk>/", "page", JobPage),
        ("<int:pk>/change/", "change", EditJob),
        ("<int:pk>/history/", "history", TrailPage),
        ("<int:pk>/explain/", "explain", ExplainPage),
        ("<int:pk>/backfill/", "backfill", BackfillPage),
        ("<int:pk>/delete/", "delete", DeleteJob),
        *PauseJobs.routes(),
        *ResumeJobs.routes(),
        *CancelJobs.routes(),
        ("<int:pk>/dismiss/", "dismiss", DismissIncidents),
        ("<int:pk>/test-alert/", "test_alert", SendTestAlert),
        *RunJobs.routes(),
    ]

    def links(self, user: Any) -> Iterator[Link]:
        yield Link(0, Overview.label, self.url("overview"))
        yield from super().links(user)


admin.site.register(Alert, AlertSection)
job_links.provide(links_to_jobs)
people.register(admin.site)
