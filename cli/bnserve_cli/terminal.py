"""What commands print. Every value is shown as text, whatever markup or control characters it holds."""

import json
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import click
from rich.cells import cell_len

_GAP = "   "
_LEAST_WRAPPED_WIDTH = 24
# Control characters, and the marks that reverse the order of text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Terminal:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self.is_interactive = sys.stdout.isatty()

    def answer(self, value: Any, show: Callable[["Terminal", Any], None]) -> None:
        """Print the answer as JSON if that was asked for, and otherwise with `show`."""
        if self.as_json:
            click.echo(json.dumps(value, indent=2))
            return
        show(self, value)
        if isinstance(value, Mapping):
            self.warn(value.get("warnings", ()))

    def line(self, text: str = "") -> None:
        click.echo(printable(text))

    def note(self, text: str, colour: str | None = None) -> None:
        """On standard error, apart from the result."""
        click.secho(printable(text), err=True, fg=colour)

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            self.note(f"Warning: {warning}", "yellow")

    def facts(self, facts: Mapping[str, Any]) -> None:
        width = max(map(len, facts))
        for name, value in facts.items():
            if value not in (None, "", []):
                self.line(f"{name:<{width}}  {shown(value)}")

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[Any]], empty: str = "") -> None:
        """Columns that hold nothing are left out. In a terminal, the last one is wrapped to fit.

        rich's own tables take a millisecond a row, and a network may have thousands of states.
        """
        columns = [
            _aligned(header, cells)
            for header, *cells in zip(headers, *rows, strict=True)
            if any(map(shown, cells))
        ]
        if not columns:
            if empty:
                self.line(empty)
            return
        indent = sum(cell_len(column[0] + _GAP) for column in columns[:-1])
        room = shutil.get_terminal_size().columns - indent
        if self.is_interactive and _LEAST_WRAPPED_WIDTH <= room < cell_len(columns[-1][0]):
            columns[-1][1] = "─" * room
            columns[-1] = [("\n" + " " * indent).join(textwrap.wrap(text, room)) for text in columns[-1]]
        click.echo("\n".join(_GAP.join(cells).rstrip() for cells in zip(*columns, strict=True)))


def _aligned(header: str, cells: Sequence[Any]) -> list[str]:
    """The header, a rule and the cells, all of one width. Numbers stand at the right."""
    texts = [printable(shown(cell)) for cell in (header, *cells)]
    width = max(map(cell_len, texts))
    texts.insert(1, "─" * width)
    if all(isinstance(cell, int | float | None) for cell in cells):
        return [" " * (width - cell_len(text)) + text for text in texts]
    return [text + " " * (width - cell_len(text)) for text in texts]


def printable(value: object) -> str:
    """Users' text, with whatever could steer a terminal written as an escape."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def shown(value: Any) -> str:
    """A value as a table's cell."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.4f}" if 0.0001 <= abs(value) < 1e5 or value == 0 else f"{value:.3g}"
    if isinstance(value, list):
        return ", ".join(map(shown, value))
    return "" if value is None else str(value)
