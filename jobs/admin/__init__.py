"""The console's pages for jobs. They change nothing themselves: each calls `jobs.operations`."""

from collections.abc import Iterator
from typing import Any

from django.contrib import admin

from jobs.admin import people
from jobs.admin.alerts import AlertSection
from jobs.admin.jobs.actions import (
    CancelJobs,
    DeleteJob,
    DismissIncidents,
    PauseJobs,
    ResumeJobs,
    RunJobs,
    SendTestAlert,
)
from jobs.admin.jobs.audit_trail import AuditTrail
from jobs.admin.jobs.backfill import BackfillPage
from jobs.admin.jobs.explain import ExplainPage
from jobs.admin.jobs.job_detail import JobDetail
from jobs.admin.jobs.job_edit import AddJob, EditJob
from jobs.admin.jobs.job_list import JobList
from jobs.admin.jobs.lookup import links_to_jobs
from jobs.admin.jobs.schedule_preview import SchedulePreview
from jobs.admin.overview import Overview
from jobs.models import Alert, Job
from runs.admin.common import job_links
from runs.admin.common.pages import HeaderLink, Section


@admin.register(Job)
class JobSection(Section):
    label, place = "Jobs", 10
    pages = [
        ("", "changelist", JobList),
        ("overview/", "overview", Overview),
        ("add/", "add", AddJob),
        ("preview/", "preview", SchedulePreview),
        ("<int:pk>/", "page", JobDetail),
        ("<int:pk>/change/", "change", EditJob),
        ("<int:pk>/history/", "history", AuditTrail),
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

    def links(self, user: Any) -> Iterator[HeaderLink]:
        yield HeaderLink(0, Overview.label, self.url("overview"))
        yield from super().links(user)


admin.site.register(Alert, AlertSection)
job_links.provide(links_to_jobs)
people.register(admin.site)
