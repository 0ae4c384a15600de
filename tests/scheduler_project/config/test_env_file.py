import os

import pytest

from scheduler_project.config.environment import BadSetting, load_env_file


@pytest.fixture
def load(monkeypatch, tmp_path):
    def load(raw):
        (tmp_path / "settings").write_bytes(raw)
        load_env_file()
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
