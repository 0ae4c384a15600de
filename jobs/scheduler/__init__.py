"""Turns due jobs into runs, and does a scheduler's housekeeping. `steps` lists all that a scheduler does.

Any number of schedulers run at once, with no leader: they share rows by skipping the locked ones.
"""
