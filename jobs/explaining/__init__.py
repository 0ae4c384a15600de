"""Why a job did or did not run at an instant: one answer, for the API, the console and the terminal.

`verdicts.explain` gives the order in which the evidence is weighed. It takes no lock and changes nothing.
"""

from jobs.explaining.answer import Explanation, Verdict
from jobs.explaining.verdicts import explain

__all__ = ["Explanation", "Verdict", "explain"]
