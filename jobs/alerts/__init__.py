"""Alerts by e-mail and webhook.

The queue writes an AlertSignal when a run fails, is late, or succeeds after that. `incidents` turns signals
into incidents and Alert rows, following the `rules`. The `sender` leases those rows from the `outbox`, and
sends them as `messages` through the `channels`.
"""
