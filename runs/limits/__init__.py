"""Who may start: the limits that hold ready runs back, across the whole fleet.

Each limit is a `Gate`. `runs.leases.claims` chooses the runs, and starts one only if all its gates have room.
"""
