"""Executors: each takes a claimed run, executes its target, and reports the result. None uses the ORM."""
