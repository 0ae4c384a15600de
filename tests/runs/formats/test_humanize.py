import pytest

from runs.formats.humanize import error_summary, format_count, quoted_list

_FRAMES = 'Traceback (most recent call last):\n  File "shop/tasks.py", line 3, in ship\n    raise error\n'


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("", ""),
        ("The server answered 503.\nTry later.", "The server answered 503."),
        (_FRAMES + "KeyError: 7", "KeyError: 7"),
        (_FRAMES + "OperationalError: no server\nIs it running?", "OperationalError: no server"),
        ("The task could not be imported.\n" + _FRAMES + "ImportError: yaml", "ImportError: yaml"),
        ("x" * 400, "x" * 299 + "…"),
    ],
)
def test_the_summary_of_an_error_is_its_cause(error, expected):
    assert error_summary(error) == expected


def test_counts_and_lists_read_as_english():
    assert [format_count(count, "run") for count in (0, 1, 1200)] == ["0 runs", "1 run", "1,200 runs"]
    assert format_count(2, "job is", "jobs are") == "2 jobs are"
    assert quoted_list(["a", "b\nc", "d"], most=2) == "“a”, “b c” and 1 more"
