import pytest

from runs.executors.output import Output, bounded


def captured(data, step):
    output = Output(end=4)
    for start in range(0, len(data), step):
        output.add(data[start : start + step])
    return output.text()


@pytest.mark.parametrize("step", [1, 3, 100])
def test_both_ends_are_kept_however_the_bytes_arrive(step):
    assert captured("abcéfgh".encode(), step) == "abcéfgh"
    assert captured(b"abcdefghijklm", step) == "abcd\n[... 5 bytes left out ...]\njklm"


def test_an_error_is_safe_to_store():
    assert bounded("a\0\ud800") == "a\ufffd\ufffd"
