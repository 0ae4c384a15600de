"""The manual's links and file paths lead to things that exist."""

import re
from urllib.parse import urlsplit

import pytest

from tests.acceptance.manual.pages import PAGES, ROOT, anchors, links, source

pytestmark = pytest.mark.quick


def _destinations(page):
    """Yield each relative link, with its file's path from the root and its anchor."""
    for link in links(page):
        if not (url := urlsplit(link)).scheme:
            file = ((ROOT / page).parent / url.path).resolve() if url.path else ROOT / page
            yield link, file.relative_to(ROOT).as_posix(), url.fragment


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_every_relative_link_resolves(page):
    broken = [
        link
        for link, file, anchor in _destinations(page)
        if not (ROOT / file).exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_readme_links_to_the_index_and_the_index_to_every_page():
    index = "docs/README.md"
    assert index in {file for _, file, _ in _destinations("README.md")}
    assert {file for _, file, _ in _destinations(index)} >= set(PAGES) - {"README.md", index}


def test_every_file_of_the_repository_that_a_page_names_exists():
    path = (
        r"`((?:tests|deploy|benchmarks|templates|\.ci)/[\w./-]*|(?:jobs|runs|scheduler_project)/[\w/]+\.py)`"
    )
    named = {file for page in PAGES for file in re.findall(path, source(page))}
    assert named
    assert not {file for file in named if not (ROOT / file).exists()}
