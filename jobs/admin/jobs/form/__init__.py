"""The job form. It turns a job into fields, and fields into a definition for `jobs.operations`."""

from jobs.admin.jobs.form.job_form import JobForm

__all__ = ["JobForm"]
