"""The life of a scheduler or a worker: repeat its steps, survive outages, and report that it is alive."""
