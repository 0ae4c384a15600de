"""Other schedulers and queues, measured for comparison. They run in `.venv-peers`."""
