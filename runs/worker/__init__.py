"""The worker: an event loop that drives the executors, and one thread that polls the queue.

It reaches the queue only through `runs.protocol.QueueLink`. Only `database_link` uses the database.
"""
