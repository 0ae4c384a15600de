import os

import pytest

from scheduler_project.config import env_file
from scheduler_project.config.environment import BadSetting


@pytest.fixture
def load(monkeypatch, tmp_path):
    def load(raw):
        (tmp_path / "settings").write_bytes(raw)
        env_file.load()
        return os.environ.pop("SOME_SETTING")

    monkeypatch.setenv("TICKBOOK_ENV_FILE", str(tmp_path / "settings"))
    return load


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("SOME_SETTING=a b", "a b"),
        ("  SOME_SETTING \t= a  ", "a"),
        ("export  SOME_SETTING=a=b", "a=b"),
        ("SOME_SETTING=a  # why", "a"),
        ("SOME_SETTING=a\u00a0# why", "a"),
        ("SOME_SETTING= # none", ""),
        ("SOME_SETTING=", ""),
        ("SOME_SETTING=$a#b'", "$a#b'"),
        ("SOME_SETTING=#a", "#a"),
        ('SOME_SETTING = "a # \\"b" # "why"', 'a # "b'),
        ("SOME_SETTING='a # b' ", "a # b"),
        (r'SOME_SETTING="C:\new\Users\$x"', r"C:\new\Users\$x"),
        (r'SOME_SETTING="\\server\share\" # "why"', "\\\\server\\share\\"),
        (r"SOME_SETTING=C:\new", r"C:\new"),
        ("""SOME_SETTING='"a"'""", '"a"'),
        ("SOME_SETTING=a\u2028b\x0cc", "a\u2028b\x0cc"),
    ],
)
def test_lines_as_people_type_them(load, line, value):
    assert load(f"  # note\n \n{line}\n".encode()) == value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(load, encoding):
    assert load('SOME_SETTING="café"\r\n\r\n'.encode(encoding)) == "café"


@pytest.mark.parametrize("line", ["SOME_SETTING: hunter2", 'SOME_SETTING="hunter2', "hunter2"])
def test_a_bad_line_is_named_but_not_quoted(load, line):
    with pytest.raises(BadSetting, match="line 2 is not NAME=value") as refusal:
        load(f"# note\n{line}".encode())
    assert "hunter2" not in str(refusal.value)


def test_big_endian_utf_16_is_read_too(load):
    assert load('\ufeffSOME_SETTING="café"\n'.encode("utf-16-be")) == "café"


@pytest.mark.parametrize(
    ("raw", "reason"),
    [
        ("SOME_SETTING=café".encode("latin-1"), "can't decode byte 0xe9"),
        ("SOME_SETTING=a".encode("utf-16-le"), "line 1 is not NAME=value"),
        (b"\nSOME_SETTING=a\0b", "line 2 has a NUL character"),
    ],
)
def test_a_file_in_another_encoding_is_refused(load, raw, reason):
    with pytest.raises(BadSetting, match=reason):
        load(raw)


def test_the_environment_wins_over_the_file(load):
    os.environ["SOME_SETTING"] = "already set"  # `load` removes it again.
    assert load(b"SOME_SETTING=from the file") == "already set"
