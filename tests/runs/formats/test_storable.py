import pytest

from runs.formats.storable import MAX_DEPTH, json_problem, make_storable


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


def test_make_storable_replaces_only_what_cannot_be_stored():
    assert make_storable("a\0b\ud800é😀\n") == "a\ufffdb\ufffdé😀\n"


def test_storable_json_has_no_problem():
    assert json_problem({"a": [1, -2.5, True, None, "é😀", 10**100], "": {}}) is None
    assert json_problem(nested(MAX_DEPTH)) is None


@pytest.mark.parametrize(
    ("value", "why"),
    [
        (["a\0"], "NUL"),
        ({"a\0": 1}, "NUL"),
        ({"a": "\udfff"}, "surrogate"),
        ([float("nan")], "NaN"),
        (float("-inf"), "infinity"),
        ([10**5000], "digits"),
        ({1: 2}, "keys"),
        ([b"x"], "bytes"),
        (nested(MAX_DEPTH + 1), "nested"),
        (nested(5000), "nested"),
    ],
)
def test_unstorable_json_is_explained(value, why):
    assert why in json_problem(value)


def test_a_value_that_contains_itself_counts_as_too_deeply_nested():
    loop = []
    loop += [loop, loop]
    assert "nested" in json_problem(loop)
