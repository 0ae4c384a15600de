"""`make bench`: prints the figures of docs/performance.md, as rows of a Markdown table."""

from argparse import ArgumentParser
from importlib import import_module

from benchmarks.harness import open_harness

# These are imported on demand, since Django can be set up only after the database server has started.
SHARING = {
    "backlog": "sharing.start_lag.backlog",
    "other-burst": "sharing.start_lag.burst",
    "hung-host": "sharing.start_lag.hung_host",
    "long-runs": "sharing.start_lag.long_runs",
    "full-key": "sharing.start_lag.full_key",
    "many-keys": "sharing.start_lag.many_keys",
    "catch-up": "sharing.start_lag.catch_up",
    "claim-cost": "sharing.claim_cost.claim_cost",
}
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
    "large-target": "large_targets.catch_up",
    **SHARING,
}


def main() -> None:
    parser = ArgumentParser(
        "make bench ARGS=", description="All of them take about 90 minutes, and 25 GB of disk."
    )
    names_help = f"Default: all of {', '.join(BENCHMARKS)}. `sharing` stands for the last {len(SHARING)}."
    parser.add_argument("names", nargs="*", metavar="NAME", help=names_help)
    parser.add_argument("--scale", type=float, default=1, help="A share of each size, for a trial.")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--sqlite", action="store_true", help="For burst, drain, http, quiet and sharing.")
    options = parser.parse_args()
    names = [name for given in options.names for name in (SHARING if given == "sharing" else [given])]
    if unknown := set(names) - BENCHMARKS.keys():
        parser.error(f"There is no benchmark {', '.join(sorted(unknown))}.")
    with open_harness(options.scale, options.repeats, sqlite=options.sqlite) as harness:
        for name in names or BENCHMARKS:
            module, function = BENCHMARKS[name].rsplit(".", 1)
            for what, figure in getattr(import_module(f"benchmarks.{module}"), function)(harness):
                print(f"| {what} | {figure} |", flush=True)


if __name__ == "__main__":
    main()
