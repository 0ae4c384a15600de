from django.db import models


class JobSetSource(models.TextChoices):
    """What kind of file a set is kept from, by the command that reads it."""

    CRONTAB = "import_crontab"
    YAML = "sync_jobs"


class JobSet(models.Model):
    """The jobs of one file. Whoever applies a file holds this row's lock, so two take turns."""

    name = models.CharField(max_length=100, primary_key=True)
    source = models.CharField(max_length=16, choices=JobSetSource)
    # The `run_at` times that it has been given, as {digest: time}. They outlive their jobs, which retention
    # removes, so that a file that still has one does not make it again.
    one_times = models.JSONField(default=dict)
    # Rises with each sync that changes the set, so that a plan made before that sync is seen to be stale.
    version = models.IntegerField(default=0, db_default=0)
    # The flags of the last import_crontab, which are the defaults of the next.
    crontab_options = models.JSONField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class JobSetMember(models.Model):
    """A job belongs to a set: a crontab or a YAML file made it, or took it over."""

    job = models.OneToOneField(
        "tickbook_jobs.Job", on_delete=models.CASCADE, primary_key=True, related_name="membership"
    )
    set_name = models.CharField(max_length=100)
    # What the file calls the job: its key, or the ref or name of one that has none.
    label = models.CharField(max_length=200, default="")
    # The definition that the file last gave it. Where the job differs from this, someone else changed it.
    synced_json = models.TextField(default="{}")
    # The job as `--prune` found it. Re-arming raises the version, so a later cancel is someone else's.
    pruned_version = models.IntegerField(null=True)
    pruned_while_paused = models.BooleanField(default=False)

    class Meta:
        db_table = "tickbook_jobs_membership"
        default_permissions = ()
        indexes = [
            models.Index(name="tickbook_membership_set", fields=["set_name", "job"]),
            models.Index(name="tickbook_membership_label", fields=["label"]),
        ]

    def __str__(self) -> str:
        return f"Job {self.pk} of the set {self.set_name}"
