"""The whole API. It answers all of `api/` under the prefix at which it is included."""

from django.urls import include, path, re_path

from jobs.api import browser
from jobs.api.alerts import Alerts, Incidents
from jobs.api.by_key import JobsByKey
from jobs.api.explain import JobExplanation
from jobs.api.history import JobEvents, JobRuns
from jobs.api.jobs import Jobs
from jobs.api.preview import Preview
from jobs.api.teams import Teams
from runs.api.base import ID
from runs.api.processes import Processes
from runs.api.queues import Queues
from runs.api.routing import NoRoute, Router
from runs.api.runs import Runs
from runs.api.secrets import Secrets

router = Router()
router.register("jobs", Jobs, "job")
router.register("jobs/by-key", JobsByKey, "job-by-key")
router.register(f"jobs/(?P<id>{ID})/runs", JobRuns, "job-run")
router.register(f"jobs/(?P<id>{ID})/events", JobEvents, "job-event")
router.register(f"jobs/(?P<id>{ID})/explain", JobExplanation, "job-explain")
router.register("runs", Runs, "run")
router.register("queues", Queues, "queue")
router.register("secrets", Secrets, "secret")
router.register("teams", Teams, "team")
router.register("processes", Processes, "process")
router.register("alerts", Alerts, "alert")
router.register("incidents", Incidents, "incident")
router.register("preview", Preview, "preview")

app_name = "tickbook_api"
urlpatterns = [
    path("api/v1/", include(router.urls)),
    re_path(r"^api/v1/schema/?$", browser.schema, name="schema"),
    re_path(r"^api/v1/docs/?$", browser.docs, name="docs"),
    re_path(r"^api(?![^/])", NoRoute.as_view()),
]
