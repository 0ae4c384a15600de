import argparse
import secrets
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.chaos import forms
from tests.chaos.launcher import SAFEGUARDS
from tests.chaos.supervised import supervised


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description="Tickbook's fault drill.")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--short", action="store_true", help="every kind of fault, under a light load")
    form.add_argument("--sqlite", action="store_true", help="`up` on SQLite")
    form.add_argument("--without", choices=SAFEGUARDS, help="take this out; the drill should then fail")
    form.add_argument("--share", type=float, default=1, help="of the full drill, such as 0.2")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10_000))
    options = parser.parse_args()

    folder = Path(tempfile.mkdtemp(prefix="tickbook-drill-")).resolve()
    print(f"Seed {options.seed}. The logs are in {folder}, and stay there if the drill fails.")
    if options.short:
        report = forms.short(folder, options.seed)
    elif options.sqlite:
        report = supervised(folder, options.seed)
    elif options.without:
        report = forms.without(folder, options.seed, options.without)
    else:
        report = forms.full(folder, options.seed, options.share)
    print(f"\n{report}\n\n{'FAILED' if report.findings else 'Passed'}")
    if report.findings:
        return 1
    shutil.rmtree(folder)
    return 0


sys.stdout.reconfigure(line_buffering=True)
try:
    sys.exit(main())
except pytest.skip.Exception as missing:
    sys.exit(str(missing))
