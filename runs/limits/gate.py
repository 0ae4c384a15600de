"""The base class of the limits that a claim checks."""

import sys
from abc import ABC, abstractmethod

UNLIMITED = sys.maxsize


class Gate(ABC):
    """One limit during one claim. A gate locks the limit's row, so only one claim at a time uses it."""

    limited = False  # Whether any limit is set.
    allowed = UNLIMITED  # how many runs this claim may start
    started = 0  # The claim counts its runs here.

    @property
    def room(self) -> int:
        return max(0, self.allowed - self.started)

    @property
    def opens_soon(self) -> bool:
        """Return whether a full gate waits only for time to pass, and not for a run to finish."""
        return True

    @abstractmethod
    def save(self) -> None:
        """Record the runs that the claim has started."""
