"""A worker: one event loop that drives the executors, and one thread that talks to the database."""
