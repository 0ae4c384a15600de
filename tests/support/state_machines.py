"""What the Hypothesis state machines share."""

import os
import random
import sys

from django.db import transaction
from hypothesis import HealthCheck, seed, settings
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test

from tests.support.stepping import World


class WorldMachine(RuleBasedStateMachine):
    """Steps a `World`. Each example ends with `everything_ends`, and is then rolled back."""

    def __init__(self):
        super().__init__()
        random.seed(0)  # The backoff is random.
        self.transaction = transaction.atomic()
        self.transaction.__enter__()
        self.world, self.now, self.jobs = World(), 0, []

    def everything_ends(self):
        raise NotImplementedError

    def teardown(self):
        try:
            # Hypothesis also calls this after a failed step, whose error a second one would hide.
            if self.jobs and not sys.exception():
                self.everything_ends()
        finally:
            self.roll_back()

    def roll_back(self):
        transaction.set_rollback(True)
        self.transaction.__exit__(None, None, None)


def explore(machine, examples, steps, **options):
    """Run the machine. TEST_MODEL_EXAMPLES and TEST_MODEL_SEED ask for a longer search, or another."""
    run_state_machine_as_test(
        seed(int(os.environ.get("TEST_MODEL_SEED", 2027)))(machine),
        settings=settings(
            max_examples=int(os.environ.get("TEST_MODEL_EXAMPLES", examples)),
            stateful_step_count=steps,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
            **options,
        ),
    )
