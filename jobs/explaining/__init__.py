"""Explains why a job did or did not run at a given time, for the API, the console and the commands.

Start at `explainer.explain`, which picks the module for each case. It takes no lock and changes nothing.
"""

from jobs.explaining.explainer import explain
from jobs.explaining.explanation import Explanation, Verdict
