"""The short fault drills. They assert no times, so that a busy machine cannot fail them."""

import sys

import pytest

from tests.chaos import postgres_drills
from tests.chaos.limits import LIMITS
from tests.chaos.sqlite_drill import sqlite_drill

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the fault drill reads /proc"),
    pytest.mark.slow,
    pytest.mark.timeout(600),
]
SEED = 1


@pytest.mark.postgres
def test_no_run_is_lost_through_every_kind_of_fault(tmp_path):
    report = postgres_drills.short(tmp_path, SEED)
    assert not report.problems, str(report)


@pytest.mark.sqlite
def test_up_brings_back_its_children_and_no_run_is_lost(tmp_path):
    report = sqlite_drill(tmp_path, SEED)
    assert not report.problems, str(report)
    assert report.kills, "The killed worker held nothing."


@pytest.mark.postgres
@pytest.mark.parametrize(
    ("safeguard", "finding"),
    [
        ("fencing", "overwritten by a stale worker"),
        ("reaper", "left running"),
        ("restoring", "needless repeat"),
        ("deadline", "overlap"),
    ],
)
def test_the_drill_fails_without(safeguard, finding, tmp_path):
    report = postgres_drills.without(tmp_path, SEED, safeguard)
    assert finding in report.kinds_found, str(report)


@pytest.mark.postgres
def test_the_drill_finds_each_limit_exceeded_without_the_gates(tmp_path):
    report = postgres_drills.without(tmp_path, SEED, "limits")
    exceeded = {detail.split()[0] for kind, detail in report.problems if kind == "limit exceeded"}
    assert exceeded == {limit.name for limit in LIMITS}, str(report)
