"""The REST API for runs, queues, secrets and processes, and the base classes of every route."""
