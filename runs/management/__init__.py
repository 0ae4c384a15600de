"""Management commands of the queue, and the base classes of all Tickbook's commands."""
