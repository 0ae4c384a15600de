"""The console's pages for runs and queues, and the parts that all of its pages are made of."""

from django.contrib import admin

from runs.admin.common.pages import Section
from runs.admin.queues import QueueLimits, QueueList, QueuePause
from runs.admin.runs.actions import CancelRuns, RetryRuns
from runs.admin.runs.run_detail import RunDetail
from runs.admin.runs.run_list import RunList
from runs.admin.secrets import SecretSection
from runs.models import Queue, Run, Secret

admin.site.register(Secret, SecretSection)


@admin.register(Run)
class RunSection(Section):
    label, place = "Runs", 20
    pages = [
        ("", "changelist", RunList),
        ("<int:pk>/", "change", RunDetail),
        *RetryRuns.routes(),
        *CancelRuns.routes(),
    ]


@admin.register(Queue)
class QueueSection(Section):
    label, place = "Queues", 40
    pages = [
        ("", "changelist", QueueList),
        ("add/", "add", QueueLimits),
        ("<str:name>/change/", "change", QueueLimits),
        ("<str:name>/pause/", "pause", QueuePause),
    ]
