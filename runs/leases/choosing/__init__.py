"""Choosing the runs of one claim. The limits that hold runs back are in `runs.limits`.

`passes` sets the order. `partitions` finds which teams have ready runs, and `candidates` locks those runs and
deals them out in turn. `picker` keeps a run if its gates have room and `slots` finds it a slot.
"""
