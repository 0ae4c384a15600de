"""Whose runs fill a worker's slots. `runs.leases.choosing.reserve` shares the reserve slots by this."""

from typing import NamedTuple


class SlotUse(NamedTuple):
    """One run's use of a slot."""

    team_id: int = 0
    job_id: int | None = None
    host: str = ""  # of an HTTP target
    catch_up: bool = False
    reserve: bool = False  # The run has a reserve slot, so it starts at once, before any that wait.
