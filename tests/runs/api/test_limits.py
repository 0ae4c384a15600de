from base64 import b64encode
from urllib.parse import quote

import pytest

from runs.limits import usage
from tests.support.keyed_runs import add_runs


def listed(page, *fields):
    return [tuple(row[name] for name in fields or ("team", "key")) for row in page["results"]]


@pytest.mark.parametrize("chunk", [1, 3, 500])
def test_keys_with_unfinished_runs_are_listed_with_their_counts(api, monkeypatch, chunk):
    monkeypatch.setattr(usage, "_CHUNK", chunk)
    add_runs("sales", "b", running=2, limited=3, ready=1, delayed=1, held=1, succeeded=4)
    add_runs("sales", "a", max_running=None, max_per_second=5, limited=1)
    add_runs("sales", "c", running=1)
    add_runs("sales", "finished", succeeded=1)
    add_runs("sales", "", max_running=None, ready=1)
    add_runs("finance", "b", running=1, limited=1)
    page = api.get("limits/")
    assert listed(page, "key", "running", "waiting") == [("a", 0, 1), ("b", 2, 6), ("c", 1, 0)]
    numbers = {"max_running": None, "max_per_second": 5}
    counts = {"running": 0, "waiting": 1, "waiting_capped": False}
    assert page["results"][0] == {"key": "a", "team": "sales", **counts, **numbers}


def test_the_numbers_are_the_lowest_of_the_running_runs(api):
    add_runs("sales", "a", max_running=5, running=1)
    add_runs("sales", "a", max_running=3, running=1)
    add_runs("sales", "a", max_running=1, limited=1)
    assert listed(api.get("limits/"), "running", "max_running") == [(2, 3)]


def test_a_capped_count_says_so(api, monkeypatch):
    monkeypatch.setattr(usage, "_CHUNK", 2)
    monkeypatch.setattr(usage, "MAX_COUNTED", 5)
    add_runs("sales", "a", running=2, limited=5)
    add_runs("sales", "b", running=2, limited=6)
    assert listed(api.get("limits/"), "running", "waiting", "waiting_capped") == [(2, 5, False), (2, 5, True)]


def test_filters_never_reach_another_team(api, root):
    key = "a&b=%s '東京'"
    add_runs("sales", key, "other", limited=1)
    add_runs("finance", key, "secret", limited=1)
    assert listed(root.get(f"limits/?key={quote(key)}")) == [("finance", key), ("sales", key)]
    assert listed(root.get("limits/?team=finance")) == [("finance", key), ("finance", "secret")]
    assert listed(api.get(f"limits/?key={quote(key)}")) == [("sales", key)]
    for query in ("team=finance", "team=nowhere", "key=secret"):
        assert listed(api.get(f"limits/?{query}")) == []


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_pages_lead_forwards_and_back_through_every_key(root, monkeypatch, size):
    monkeypatch.setattr(usage, "_CHUNK", 3)
    for team in ("sales", "R&D", "finance"):
        add_runs(team, "a+b", "Z", "é=1", limited=2)
    everything, pages = listed(root.get("limits/")), [root.get(f"limits/?page_size={size}")]
    while pages[-1]["next"]:
        pages.append(root.get(pages[-1]["next"]))
    assert len(set(everything)) == 9
    assert [row for page in pages for row in listed(page)] == everything
    page = pages.pop()
    while page["previous"]:
        page = root.get(page["previous"])
        assert page == pages.pop()
    assert not pages


def test_a_page_whose_keys_have_ended_links_to_the_start(api):
    _, last = add_runs("sales", "a", "b", limited=1)
    following = api.get("limits/?page_size=1")["next"]
    last.delete()
    page = api.get(following)
    assert (listed(page), page["next"], listed(api.get(page["previous"]))) == ([], None, [("sales", "a")])


@pytest.mark.parametrize("position", ["", "p=7", "p=sales%0A", "p=sales%0Aa%00"])
def test_a_wrong_cursor_is_refused(api, position):
    cursor = quote(b64encode(f"r=0&{position}".encode()))
    assert list(api.get(f"limits/?cursor={cursor}", 400)) == ["cursor"]


def test_unfinished_runs_are_listed_by_key(api, root):
    running, waiting, _ = (run.pk for run in add_runs("sales", "a", running=1, limited=1, succeeded=1))
    add_runs("sales", "b", limited=1)
    (theirs,) = (run.pk for run in add_runs("finance", "a", limited=1))
    assert api.ids("runs/?limit_key=a") == [waiting, running]
    assert api.ids("runs/?limit_key=a&status=running") == [running]
    assert root.ids("runs/?limit_key=a") == [theirs, waiting, running]


def test_the_runs_of_a_job_are_listed_by_key_only_for_its_team(api, member):
    jobs = [api.job(limit={"key": "a", "max_running": 1})["id"] for _ in range(2)]
    runs = [api.post(f"jobs/{job}/run/", {}, 201)["id"] for job in jobs]
    assert api.ids(f"jobs/{jobs[0]}/runs/?limit_key=a") == runs[:1]
    assert member("bob", "finance", "viewer").ids(f"runs/?limit_key=a&job={jobs[0]}") == []
