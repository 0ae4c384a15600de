"""Draws the start lags of bursts, given as JSON on standard input, into the PNG file that is named."""

import json
import sys

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

if __name__ == "__main__":
    bursts = json.load(sys.stdin)
    figure = Figure(figsize=(7, 3.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    for number, lags in enumerate(bursts, 1):
        axes.plot(lags, range(1, len(lags) + 1), label=f"Minute {number}: the last after {lags[-1]:.2f} s")
    axes.axvline(5, color="grey", linestyle="--", linewidth=1)
    axes.set(xlabel="Seconds after they were due", ylabel="Runs begun", xlim=(0, None), ylim=(0, None))
    axes.set_title(f"{len(bursts[0]):,} cron jobs due at once, on two cores")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(sys.argv[1])
