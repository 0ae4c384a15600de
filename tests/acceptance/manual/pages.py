"""Parse the README and docs/ into code blocks, links, headings and tables."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[3]
PAGES = ["README.md", *sorted(file.relative_to(ROOT).as_posix() for file in (ROOT / "docs").rglob("*.md"))]


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def file(self):
        """Return the file that the first line names, as in `# shop/tasks.py`, or None."""
        return (found := re.match(r"# (\S+\.py)\n", self.text)) and found[1]


@cache
def source(page):
    return (ROOT / page).read_text()


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(source(page))


def blocks(*pages):
    return [
        Block(page, token.map[0] + 1, token.info, token.content)
        for page in pages
        for token in _tokens(page)
        if token.type in ("fence", "code_block")
    ]


def links(page):
    inline = (child for token in _tokens(page) for child in token.children or [])
    return [
        each.attrs.get("href") or each.attrs["src"] for each in inline if each.type in ("link_open", "image")
    ]


def anchors(page):
    """Return the anchors that GitHub makes of the page's headings."""
    tokens = _tokens(page)
    titles = (tokens[n + 1].content for n, token in enumerate(tokens) if token.type == "heading_open")
    counts = Counter(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)
    return {f"{slug}-{n}" if n else slug for slug, count in counts.items() for n in range(count)}


def first_column(page, heading):
    """Return the code spans in the first column of the first table under the heading."""
    table = re.search(r"(^\|.*\n)+", source(page).split(f"# {heading}\n")[1], re.MULTILINE)[0]
    cells = (re.split(r"(?<!\\)\|", row)[1] for row in table.splitlines())
    return [code for cell in cells for code in re.findall(r"`(.*?)`", cell)]
