"""Decides which runs belong together when a job depends on several upstream jobs. Start at `rounds`."""
