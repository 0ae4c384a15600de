import pytest

from runs.executors.output.capture import OutputBuffer, truncate_error
from runs.executors.output.masking import SecretMask


def captured(data, step, mask=None):
    output = OutputBuffer(end_bytes=4, mask=mask)
    for start in range(0, len(data), step):
        output.add(data[start : start + step])
    return output.text()


@pytest.mark.parametrize("step", [1, 3, 100])
def test_both_ends_are_kept_however_the_bytes_arrive(step):
    assert captured("abcéfgh".encode(), step) == "abcéfgh"
    assert captured(b"abcdefghijklm", step) == "abcd\n[... 5 bytes left out ...]\njklm"


@pytest.mark.parametrize("step", [1, 3, 100])
def test_no_fragment_of_a_secret_shows_wherever_the_chunks_and_the_cuts_fall(step):
    mask = SecretMask(["TOPSECRET"])
    for before in range(30):
        for after in range(30):
            text = captured(b"." * before + b"TOPSECRET" + b"." * after, step, mask)
            assert not set(text) & set("TOPSECRET")
    assert captured(b"abTOPSECRET" + b"." * 99 + b"TOPSECRETz", step, mask) == (
        "ab***\n[... 112 bytes left out ...]\n***z"
    )


def test_an_error_is_safe_to_store():
    assert truncate_error("a\0\ud800") == "a\ufffd\ufffd"
