import pytest

from tests.support.executor_driver import Driver


@pytest.fixture
def driver():
    with Driver() as driver:
        yield driver


@pytest.fixture
def one_slot():
    with Driver(slots=1) as driver:
        yield driver
