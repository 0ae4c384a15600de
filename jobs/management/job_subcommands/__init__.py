"""The subcommands of `manage.py job`. Those that change a job call `jobs.operations`, as the API does."""
