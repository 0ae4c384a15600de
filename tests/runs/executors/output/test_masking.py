import base64
import html
import json
import re
import shlex
import textwrap
from urllib.parse import quote, quote_plus

import pytest

from runs.executors.output.masking import mask_secrets

VALUE = 'p@ss w/"ö"&<rd>\\+'


@pytest.mark.parametrize(
    "spelling",
    [
        VALUE,
        quote(VALUE),
        quote(VALUE, safe=""),
        quote(VALUE, safe="").lower(),
        quote_plus(VALUE),
        json.dumps(VALUE)[1:-1],
        json.dumps(VALUE, ensure_ascii=False)[1:-1],
        json.dumps(VALUE)[1:-1].replace("/", "\\/"),
        json.dumps(json.dumps(VALUE)[1:-1])[1:-1],
        html.escape(VALUE),
        repr(VALUE)[1:-1],
        base64.b64encode(VALUE.encode()).decode(),
    ],
)
def test_each_encoding_of_a_secret_is_masked(spelling):
    assert mask_secrets(f"a {spelling} b {spelling}.", {"A": VALUE}) == "a *** b ***."


@pytest.mark.parametrize("user", ["a", "ab", "abc"])
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
def test_basic_authentication_is_masked_whatever_the_user_name(user, encoding):
    token = base64.b64encode(f"{user}:{VALUE}".encode(encoding)).decode()
    shown = (len(user) * 4 + 6) // 3  # the characters that hold the name and the colon
    assert mask_secrets(f"Basic {token}\n", {"A": VALUE}) == f"Basic {token[:shown]}***\n"


@pytest.mark.parametrize(
    ("values", "text", "masked"),
    [
        (["abcdef", "defghi"], "-abcdefghi-", "-***-"),
        (["abc", "xabcx"], "xabcx abc", "*** ***"),
        (["token\n"], "is token.", "is ***."),
        (["first line\nsecond line"], "> first line\r\n> second line", "> ***\r\n> ***"),
        (["https://example.com/T0/B0/abc"], "Cannot POST /T0/B0/abc", "Cannot POST ***"),
        (["postgres://me:long%40word@db/shop"], "refused long@word", "refused ***"),
        (["0123456789abcdef"], "stopped at 0123456789", "stopped at ***"),
        (["0123456789abcdef"], "0123456789... and ...89abcdef", "***... and ...***"),
        (["0123456789abcdef"], "0123456 is too little", "0123456 is too little"),
        (["Bearer abc123"], "Bearer abc123: Bearer tokens like abc123", "***: Bearer tokens like ***"),
        (["Basic bWU6aHVudGVyMg=="], "hunter2 is wrong", "*** is wrong"),
        (
            ["postgres://me:pw12@db.example.com/shop"],
            "db.example.com refused pw12",
            "db.example.com refused ***",
        ),
        (["postgres://me:ab/cd+ef012@db/shop"], "refused ab/cd+ef012", "refused ***"),
        (
            ["ab/cd+ef0123456789=="],
            "?next=%2F%3Fk%3Dab%252Fcd%252Bef0123456789%253D%253D",
            "?next=%2F%3Fk%3D***",
        ),
        (["ab/cd+ef0123456789=="], r'{"k": "ab\/cd\u002Bef0123456789=="}', '{"k": "***"}'),
        (["'\\"], "is '\\.", "is ***."),
        ([], "plain", "plain"),
    ],
)
def test_parts_and_overlaps(values, text, masked):
    assert mask_secrets(text, dict(enumerate(values))) == masked


def test_a_header_is_masked_as_a_server_that_reads_latin_1_repeats_it():
    read = VALUE.encode().decode("latin-1")
    assert mask_secrets(f"{read} {json.dumps(read)}", {"A": VALUE}) == '*** "***"'
    assert mask_secrets(base64.b64encode(read.encode()).decode(), {"A": VALUE}) == "***"


@pytest.mark.parametrize("width", [64, 76])
@pytest.mark.parametrize("ending", ["", "\n"])
def test_base64_is_masked_when_it_is_broken_into_lines(width, ending):
    value = "".join(map(str, range(100)))
    lines = textwrap.fill(base64.b64encode(f"{value}{ending}".encode()).decode(), width)
    assert re.fullmatch(r"<\*\*\*.{0,3}>", mask_secrets(f"<{lines}>", {"A": value}))


def test_a_value_is_masked_as_a_shell_quotes_it():
    assert mask_secrets(r"+ login 'it'\''s mine'", {"A": "it's mine"}) == "+ login '***'"
    assert mask_secrets(shlex.quote("it's mine"), {"A": "it's mine"}) == "'***'"
