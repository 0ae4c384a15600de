"""The names of this app's permissions, as `has_perm` takes them."""

VIEW_RUN = "tickbook_runs.view_run"
CHANGE_RUN = "tickbook_runs.change_run"
VIEW_QUEUE = "tickbook_runs.view_queue"
CHANGE_QUEUE = "tickbook_runs.change_queue"
VIEW_SECRET = "tickbook_runs.view_secret"
CHANGE_SECRET = "tickbook_runs.change_secret"
VIEW_METRICS = "tickbook_runs.view_metrics"
