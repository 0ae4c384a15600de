import argparse
import secrets
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.chaos import postgres_drills
from tests.chaos.launcher import SAFEGUARDS
from tests.chaos.sqlite_drill import sqlite_drill


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description="Tickbook's fault drill.")
    variant = parser.add_mutually_exclusive_group()
    variant.add_argument("--short", action="store_true", help="every kind of fault, under a light load")
    variant.add_argument("--sqlite", action="store_true", help="`up` on SQLite")
    variant.add_argument(
        "--without", choices=SAFEGUARDS, help="disable this safeguard; the drill should then fail"
    )
    variant.add_argument("--share", type=float, default=1, help="of the full drill, such as 0.2")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10_000))
    options = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="tickbook-drill-")).resolve()
    print(f"Seed {options.seed}. The logs are in {folder}, and stay there if the drill fails.")
    if options.short:
        report = postgres_drills.short(folder, options.seed)
    elif options.sqlite:
        report = sqlite_drill(folder, options.seed)
    elif options.without:
        report = postgres_drills.without(folder, options.seed, options.without)
    else:
        report = postgres_drills.full(folder, options.seed, options.share)
    print(f"\n{report}\n\n{'FAILED' if report.problems else 'Passed'}")
    if report.problems:
        return 1
    shutil.rmtree(folder)
    return 0


sys.stdout.reconfigure(line_buffering=True)
try:
    sys.exit(main())
except pytest.skip.Exception as missing:
    sys.exit(str(missing))
