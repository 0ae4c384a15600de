"""Alerts by e-mail and webhook.

The queue writes an AlertSignal (a row, not a Django signal) when a run fails, is late, or succeeds after
that. `incidents` turns signals into incidents and Alert rows, following each job's rules. The `sender` leases
those rows from the `outbox`, and sends them as `messages` through the `channels`.
"""
