from django.apps import AppConfig


class JobsConfig(AppConfig):
    name = "jobs"
    label = "tickbook_jobs"
    verbose_name = "Jobs"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        from jobs import audit  # Models cannot be imported before this.
        from runs.operations import run_changed

        run_changed.connect(audit.on_run_changed)
