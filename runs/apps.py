from django.apps import AppConfig


class RunsConfig(AppConfig):
    name = "runs"
    label = "tickbook_runs"
    verbose_name = "Runs"
    default_auto_field = "django.db.models.BigAutoField"
