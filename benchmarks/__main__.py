"""`make bench`: prints the figures of docs/performance.md, as rows of a Markdown table."""

from argparse import ArgumentParser
from importlib import import_module

from benchmarks.harness import open_harness

# These are imported on demand, since Django can be set up only after the database server has started.
BENCHMARKS = {
    "burst": "bursts.small",
    "large-burst": "bursts.large",
    "drain": "drains.tasks",
    "drain-peers": "drains.peers",
    "http": "drains.http",
    "quiet": "steady.quiet",
    "soak": "steady.soak",
    "old-transaction": "steady.old_transaction",
    "scale": "scale.scale",
}


def main() -> None:
    parser = ArgumentParser(
        "make bench ARGS=", description="All of them take about 80 minutes, and 25 GB of disk."
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Default: all of {', '.join(BENCHMARKS)}.")
    parser.add_argument("--scale", type=float, default=1, help="A share of each size, for a trial.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sqlite", action="store_true", help="For burst, drain, http and quiet.")
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"There is no benchmark {', '.join(sorted(unknown))}.")
    with open_harness(options.scale, options.repeats, sqlite=options.sqlite) as harness:
        for name in options.names or BENCHMARKS:
            module, function = BENCHMARKS[name].split(".")
            for what, figure in getattr(import_module(f"benchmarks.{module}"), function)(harness):
                print(f"| {what} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
