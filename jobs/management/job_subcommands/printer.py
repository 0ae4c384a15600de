"""All that the verbs print goes through here, so that users' text stays text."""

import json
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

from django.core.management.base import OutputWrapper
from rich import box
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from runs.formats.humanize import escape_controls

_STYLES = {
    **dict.fromkeys(("active", "succeeded"), "green"),
    **dict.fromkeys(("paused", "waiting", "skipped"), "yellow"),
    **dict.fromkeys(("failed", "overdue"), "red"),
    **dict.fromkeys(("running", "upcoming"), "cyan"),
}
_WRAPPING = ("Name", "Key", "Schedule", "Reason")  # the columns that give way on a narrow terminal


class Screen:
    def __init__(self, out: OutputWrapper, err: OutputWrapper, *, as_json: bool, colour: bool) -> None:
        self.out, self.err, self.as_json = out, err, as_json
        self._console = Console(color_system="auto" if colour else None) if out.isatty() else None
        self._widths: list[int] = []

    def say(self, line: str) -> None:
        self.out.write(escape_controls(line))

    def note(self, line: str) -> None:
        """Beside the result, where a pipe does not take it."""
        self.out.flush()
        self.err.write(escape_controls(line), style_func=str)

    def output(self, text: str) -> None:
        if text:
            self.out.write(escape_controls(text.replace("\r\n", "\n"), keep="\n\t"))

    def json(self, value: Any) -> None:
        self.out.write(json.dumps(value, indent=2))  # in ASCII, and so inert

    def result(self, value: Any, line: str) -> None:
        if self.as_json:
            self.json(value)
        else:
            self.say(line)

    def facts(self, facts: Iterable[tuple[str, object]]) -> None:
        """Those that have a value."""
        rows = [(label, escape_controls(str(value))) for label, value in facts if value not in (None, "")]
        if self._console is None:
            width = max(len(label) for label, _ in rows)
            self.out.write("\n".join(f"{label:{width}}  {value}" for label, value in rows))
            return
        table = Table.grid(padding=(0, 2))
        table.add_column(style="bold", no_wrap=True)
        table.add_column(overflow="fold")
        for label, value in rows:
            table.add_row(label, _cell(label, value))
        self._draw(table)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Called again, it goes on with the same table."""
        cells = [[escape_controls(str(cell or "-")) for cell in row] for row in rows]
        if self._console is None:
            self._plain(cells if self._widths else [[heading.upper() for heading in headings], *cells])
            return
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for heading in headings:
            table.add_column(heading, overflow="fold", no_wrap=heading not in _WRAPPING and self._roomy)
        for row in cells:
            table.add_row(*map(_cell, headings, row))
        self._draw(table)

    @property
    def _roomy(self) -> bool:
        return bool(self._console and self._console.width >= 110)

    def _plain(self, rows: list[list[str]]) -> None:
        """One line for each row, however long."""
        needed = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        self._widths = [max(pair) for pair in zip_longest(needed, self._widths, fillvalue=0)]
        for row in rows:
            padded = (cell + " " * (n - cell_len(cell)) for cell, n in zip(row, self._widths, strict=True))
            self.out.write("  ".join(padded).rstrip())

    def _draw(self, what: RenderableType) -> None:
        assert self._console
        with self._console.capture() as drawn:
            self._console.print(what)
        self.out.write(drawn.get())


def _cell(heading: str, value: str) -> Text:
    """Given a plain string, rich would read markup and emoji codes in it."""
    return Text(value, _STYLES.get(value, "") if heading == "Status" else "")
