import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.errors import Invalid
from runs.formats.storable import compact_json
from runs.targets import MAX_BYTES, SUMMARY_WIDTH, clean, secret_names_in_json, summarize
from runs.targets.http import host_in_json

HTTP = {"type": "http", "url": "https://example.com/hook"}
COMMAND = {"type": "command", "command": "true"}
PYTHON = {"type": "python", "task": "shop.tasks.report"}


@pytest.mark.parametrize(
    ("raw", "defaults"),
    [
        (HTTP, {"method": "POST", "headers": {}, "body": None, "signing_secret": None}),
        (COMMAND, {"stdin": None, "env": {}, "cwd": None, "user": None, "cron_env": None}),
        (PYTHON, {"args": [], "kwargs": {}}),
    ],
)
def test_defaults_are_filled_in_once(raw, defaults):
    assert clean(raw) == raw | defaults == clean(clean(raw))


@pytest.mark.parametrize("credentials", ["", "ada:secret@", "ada:se@cret@", 'ada:secret"@', '"ada":é"s"@'])
@pytest.mark.parametrize("rest", ["", "/to/me@home", '?to="me"@home'])
def test_the_host_of_a_stored_target_has_no_part_of_its_credentials(credentials, rest):
    url = f"https://{credentials}Example.com:8443{rest}"
    target = clean(HTTP | {"url": url, "body": {"url": "https://me@other.example/"}})
    assert host_in_json(compact_json(target)) == "example.com:8443"


def test_targets_share_no_default():
    clean(PYTHON)["args"].append(1)
    assert clean(PYTHON)["args"] == []


@pytest.mark.parametrize(
    "url",
    ["http://[::1]:8000/", "HTTPS://Example.com", "http://bücher.example/é?q=é", "http://a:b@my_host./"],
)
def test_urls_that_people_use(url):
    assert clean(HTTP | {"url": url, "method": "get"}).items() >= {("url", url), ("method", "GET")}


BAD_URLS = [
    "example.com",
    "ftp://example.com",
    "http://",
    "http://a:0",
    "http://a:99999",
    "http://[",
    "http://a..b",
]
BAD_HEADERS = [
    {"X": "a\r\nY: b"},
    {"X": "a\u2028"},
    {"X\n": "a"},
    {"X: y": "a"},
    {"": "a"},
    {"X": 1},
    {"X": "a", "x": "b"},
    {"content-length": "0"},
    {"Idempotency-Key": "mine"},
    ["X: y"],
]


@pytest.mark.parametrize(
    ("base", "field", "value"),
    [
        (HTTP, "type", "ftp"),
        (HTTP, "type", []),
        (HTTP, "command", "true"),
        *((HTTP, "url", url) for url in [*BAD_URLS, "http://a/\r\nX:y", "http://a/b c", None]),
        *((HTTP, "headers", headers) for headers in BAD_HEADERS),
        (HTTP | {"headers": {"Authorization": "x"}}, "url", "http://a:b@example.com"),
        (HTTP, "method", "GET / HTTP/1.1"),
        (HTTP, "body", {"a": "\0"}),
        (HTTP, "body", ["x" * MAX_BYTES]),
        *((HTTP, "signing_secret", name) for name in ["", 5, "{{secret.KEY}}", "whsec_" + "A" * 32]),
        (HTTP | {"signing_secret": "KEY"}, "headers", {"Webhook-Id": "mine"}),
        (HTTP, "body", ["{{secret.A}}"] * 101),
        *((COMMAND, "command", command) for command in ["", " ", [], [""], ["a", 1], None, ["é" * 50_001]]),
        (COMMAND, "stdin", 5),
        (COMMAND, "env", {"A=B": "c"}),
        (COMMAND, "env", {"TICKBOOK_RUN_ID": "1"}),
        (COMMAND, "cwd", "relative"),
        (COMMAND, "user", ""),
        (COMMAND, "user", 33),
        (COMMAND, "user", "a:b"),
        (COMMAND, "user", "root\n"),
        (COMMAND, "cron_env", ["debian"]),
        *((PYTHON, "task", task) for task in ["report", "a..b", ".a.b", "a.b:c", 1]),
        (PYTHON, "args", {}),
        (PYTHON, "kwargs", []),
    ],
)
def test_a_mistake_names_its_field(base, field, value):
    with pytest.raises(Invalid) as refusal:
        clean(base | {field: value})
    assert [path for path, _ in refusal.value.flat()] == [f"target.{field}"]


@pytest.mark.parametrize(
    "raw",
    [
        HTTP | {"url": "{{secret.A}}"},
        HTTP | {"url": "https://me:{{secret.A}}@example.com:8443/{{ secret.A }}?key={{secret.A}}"},
        HTTP | {"headers": {"Authorization": "Bearer {{secret.A}}"}},
        HTTP | {"body": '{"pin":{{secret.A}}}'},
        HTTP | {"body": {"deep": [{"token": "{{secret.A}}", "other": "{{name}}"}]}},
        HTTP | {"signing_secret": "A"},
        COMMAND | {"env": {"TOKEN": "{{secret.A}}"}},
    ],
)
def test_where_a_secret_may_be_used(raw):
    assert clean(raw).items() >= raw.items()
    for separators in (None, (",", ":")):
        assert set(secret_names_in_json(json.dumps(clean(raw), separators=separators))) == {"A"}
    assert secret_names_in_json(json.dumps(clean(HTTP))) == []


@pytest.mark.parametrize(
    ("base", "field", "value", "why"),
    [
        (COMMAND, "command", "curl -u {{secret.A}}", "may be used only in"),
        (COMMAND, "command", ["echo", "{{secret.A}}"], "may be used only in"),
        (COMMAND, "stdin", "{{secret.A}}", "may be used only in"),
        (COMMAND, "cwd", "/{{secret.A}}", "may be used only in"),
        (COMMAND, "env", {"{{secret.A}}": "a"}, "may be used only in"),
        (HTTP, "body", {"{{secret.A}}": 1}, "may be used only in"),
        (HTTP, "url", "{{secret.A}}/path", "not in its host"),
        (HTTP, "url", "https://example.com{{secret.A}}", "not in its host"),
        (HTTP, "url", "https://me@{{secret.A}}.example.com/", "not in its host"),
        (HTTP, "url", "https://example.com:{{secret.A}}/", "not in its host"),
        (HTTP, "url", "https://example.com/{{secret.}}", "Write a secret as"),
        (HTTP, "headers", {"X": "{{secret.A}"}, "Write a secret as"),
        (HTTP, "body", ["{{secret.A B}}"], "Write a secret as"),
        (COMMAND, "env", {"A": "${{ secrets.A }}"}, "Write a secret as"),
    ],
)
def test_a_secret_that_would_not_be_filled_in_is_refused(base, field, value, why):
    with pytest.raises(Invalid, match=rf"^target\.{field}: .*{why}"):
        clean(base | {field: value})


def test_what_is_missing_is_named():
    with pytest.raises(Invalid, match=r"target\.url: This field is required"):
        clean({"type": "http"})
    with pytest.raises(Invalid, match=r"^target: Give an object"):
        clean("true")


texts = st.text(st.characters(), max_size=8)
values = st.recursive(
    st.none() | st.integers() | st.floats() | texts | texts.map("http://".__add__),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from([HTTP, COMMAND, PYTHON]), st.data())
def test_anything_is_refused_or_can_be_stored(base, data):
    field = data.draw(st.sampled_from(list(clean(base))))
    try:
        target = clean(base | {field: data.draw(values)})
    except Invalid:
        return
    assert clean(json.loads(json.dumps(target, allow_nan=False, ensure_ascii=False).encode())) == target


def test_summaries():
    assert (
        summarize(clean(HTTP | {"url": "https://me:pw@example.com/a?token=1"}))
        == "POST https://example.com/a"
    )
    assert summarize(clean(COMMAND | {"command": ["echo", "a b"]})) == "echo 'a b'"
    assert summarize(clean(COMMAND | {"command": "a\n  b"})) == "a b"
    assert len(summarize(clean(COMMAND | {"command": "x" * 500}))) == SUMMARY_WIDTH
    assert summarize(clean(HTTP | {"url": "{{secret.HOOK}}"})) == "POST {{secret.HOOK}}"
    assert summarize(clean(PYTHON)) == "shop.tasks.report"
