import pytest

from jobs import explaining
from jobs.models import Job
from tests.support.stepping import at


@pytest.fixture
def ask(world):
    """`ask(job, time, verdict, *phrases)` checks and returns the answer. A number is seconds from START."""

    def check(job, time, verdict, *phrases):
        instant = at(time) if isinstance(time, int | float) else time
        answer = explaining.explain(world.caller, Job.objects.get(pk=job.pk), instant)
        assert answer.verdict == verdict, answer.detail
        for phrase in phrases:
            assert phrase in answer.detail
        return answer

    return check
