"""The console's pages for jobs: the list, one job, its form, and the actions on jobs."""
