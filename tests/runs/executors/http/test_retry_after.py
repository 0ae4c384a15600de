from datetime import UTC, datetime

import pytest

from runs.executors.http.executor import MAX_RETRY_AFTER, parse_retry_after


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (" 30 ", 30),
        ("Fri, 01 Jan 2027 00:02:00 GMT", 120),
        ("Fri Jan  1 00:02:00 2027", 120),
        ("Thu, 31 Dec 2026 00:00:00 GMT", 0),
        pytest.param("9" * 5000, MAX_RETRY_AFTER, id="huge"),
        *((value, None) for value in ["", "-5", "nan", "soon", "²", "Fri, 01 Jan 99999999999 00:00:00 GMT"]),
    ],
)
def test_retry_after(value, seconds):
    assert parse_retry_after(value, datetime(2027, 1, 1, tzinfo=UTC)) == seconds
