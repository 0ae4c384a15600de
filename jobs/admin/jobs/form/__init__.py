"""The job form. It shows a job as form fields, and turns those into a definition for `jobs.operations`."""
