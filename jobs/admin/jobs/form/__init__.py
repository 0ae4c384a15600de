"""The job form. It shows a job as form fields, and turns those into a definition for `jobs.operations`."""

from jobs.admin.jobs.form.job_form import JobForm

__all__ = ["JobForm"]
