import re
from urllib.parse import urlsplit

import pytest

from tests.acceptance.manual.pages import PAGES, ROOT, anchors, links, source


def _destinations(page):
    """Each relative link, with the file that it leads to, from the root, and its anchor."""
    for link in links(page):
        if not (url := urlsplit(link)).scheme:
            file = ((ROOT / page).parent / url.path).resolve() if url.path else ROOT / page
            yield link, file.relative_to(ROOT).as_posix(), url.fragment


@pytest.mark.parametrize("page", PAGES)
def test_every_relative_link_resolves(page):
    broken = [
        link
        for link, file, anchor in _destinations(page)
        if not (ROOT / file).exists() or (anchor and anchor not in anchors(file))
    ]
    assert not broken


def test_the_readme_leads_to_every_page():
    assert {file for _, file, _ in _destinations("README.md")} >= set(PAGES) - {"README.md"}


def test_every_file_of_the_repository_that_a_page_names_exists():
    path = r"`((?:tests|deploy|benchmarks|\.ci)/[\w./-]*|(?:jobs|runs|scheduler_project)/[\w/]+\.py)`"
    named = {file for page in PAGES for file in re.findall(path, source(page))}
    assert named
    assert not {file for file in named if not (ROOT / file).exists()}
