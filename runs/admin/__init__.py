"""The console's pages for runs and queues, and the parts that all of its pages are made of."""

from django.contrib import admin

from runs.admin.pages import Section
from runs.admin.queues import QueueLimits, QueueList, QueuePause
from runs.admin.run_actions import CancelRuns, RetryRuns
from runs.admin.run_list import RunList
from runs.admin.run_page import RunPage
from runs.admin.secrets import SecretSection
from runs.models import Queue, Run, Secret

admin.site.register(Secret, SecretSection)


@admin.register(Run)
class RunSection(Section):
    label, place = "Runs", 20
    pages = [
        ("", "changelist", RunList),
        ("<int:pk>/", "change", RunPage),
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
