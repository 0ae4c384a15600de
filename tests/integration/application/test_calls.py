"""What the task process spends on the framework's results and signals."""

import logging

import pytest
from django.utils.module_loading import import_string

from runs import clock, frameworks, leases
from runs.errors import Invalid
from runs.executors.python import errors
from runs.executors.python.calls import Caller
from runs.leases import Demand, Want
from runs.models import Run
from tests.sample_tasks import fail, noop

framework = frameworks.of(noop)


@pytest.fixture
def call(db):
    caller = Caller(["tests.sample_tasks"])
    caller._tidy_connections = lambda: None  # It would close the connection of the test.

    def call(result, job_id=None):
        facts = ("key", int(result.id), job_id, "2027-01-01T00:00:00+00:00", 1)
        return caller.call(result.task.module_path, result.args, result.kwargs, facts)

    return call


def claimed(task):
    result = task.enqueue()
    Run.objects.update(max_attempts=1)
    assert leases.claim(Demand("worker", None, {"python": Want(1)}), clock.now()).claims
    return result


def test_no_result_is_built_for_the_frameworks_own_receivers(call, queries, caplog):
    caplog.set_level(logging.INFO)
    result = claimed(noop)
    with queries() as seen:
        assert call(result) == (True, b"")
    assert (seen, caplog.records) == ([], [])


def test_unless_their_logger_was_given_a_level(call, caplog):
    caplog.set_level(logging.INFO, frameworks.USUAL)
    call(claimed(noop))
    assert [message.rpartition("=")[2] for message in caplog.messages] == ["RUNNING", "SUCCESSFUL"]


def test_a_failure_always_reaches_the_frameworks_log(call, caplog):
    call(claimed(fail))
    (record,) = caplog.records
    assert (record.name, record.levelname, record.exc_info[0]) == (frameworks.USUAL, "ERROR", ValueError)


def test_a_jobs_task_sends_no_signal(call, queries):
    heard = []

    def hear(task_result, **_):
        heard.append(task_result.id)

    result = claimed(noop)
    framework.signals.task_started.connect(hear)
    try:
        with queries() as seen:
            call(result, job_id=7)
        assert (seen, heard) == ([], [])
        call(result)
        assert heard == [result.id]
    finally:
        framework.signals.task_started.disconnect(hear)


@pytest.mark.parametrize("with_class", [True, False])
@pytest.mark.parametrize("error", [KeyError(), Invalid({"a": "one\nOSError: two"})])
def test_the_class_of_an_exception_is_found_again_in_its_text(error, with_class):
    def throw():
        raise error from OSError("the cause")

    with pytest.raises(type(error)) as raised:
        throw()
    path, traceback = errors.split(errors.explain(raised.value, with_class=with_class))
    assert import_string(path) is type(error)
    assert traceback == errors.traceback_of(raised.value)
