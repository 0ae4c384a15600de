"""Runs Schemathesis against gunicorn. No scheduler or worker runs, so its made-up targets are never called.

With TEST_FUZZ_SECONDS set it goes on for that long, from a random seed.
"""

import os
import sys

import pytest

from tests.support.api_client import create_token
from tests.support.stepping import World

SECONDS = int(os.environ.get("TEST_FUZZ_SECONDS", 0))
SHORT = ["--seed=7", "--max-examples=5", "--phases=examples,fuzzing"]


def create_history():
    """Create runs in each state, so that there are responses to check. Nothing is executed."""
    world = World()
    world.job(10, overlap="skip", max_attempts=1)
    world.job(10, misfire="skip", misfire_grace_seconds=0)
    world.go(10).schedule().work()
    world.go(20).schedule().work("failed")
    world.go(60).schedule().claim()
    world.go(70).schedule()


@pytest.mark.both_databases
@pytest.mark.timeout(SECONDS + 300)
@pytest.mark.slow
def test_no_request_causes_a_server_error_or_a_response_outside_the_schema(deployment):
    create_history()
    token, server = create_token("root", "--superuser"), deployment.gunicorn()
    fuzzer = deployment.spawn(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/api/v1/schema/"),
            *(f"--header=Authorization: Bearer {token}", "--wait-for-schema=60", "--request-timeout=60"),
            *("--checks=all", "--exclude-checks=positive_data_acceptance", "--suppress-health-check=all"),
            *("--generation-database=none", "--no-color", "--no-shrink"),
            *([f"--max-time={SECONDS}", "--continue-on-failure"] if SECONDS else SHORT),
        ],
        env={"SCHEMATHESIS_HOOKS": "tests.jobs.api.fuzzing.hooks", "NO_PROXY": "127.0.0.1"},
    )
    assert fuzzer.wait(SECONDS + 240) == 0, fuzzer.log
    assert "Traceback" not in server.log
