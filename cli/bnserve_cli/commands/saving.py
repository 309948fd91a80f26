"""Answers that are files: to a path, to a pipe, or as a preview in a terminal."""

import csv
import io
import re
import sys
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any

from bnserve_cli.output_files import CSV, JSON, TABLE_TYPES, by_suffix, whole_file

if TYPE_CHECKING:
    from bnserve_cli.terminal import Terminal

Write = Callable[[IO[bytes]], dict[str, Any]]

_PREVIEW_ROWS = 20
_FIGURES = re.compile(
    r"(posterior|low|high|probability|quantile|above)_.*|mean|reason_\d+_contribution|rarity"
)


def is_file(path: Path | None) -> bool:
    return path not in (None, Path("-"))


def save_table(
    terminal: "Terminal", path: Path | None, write: Callable[[IO[bytes], str], dict[str, Any]]
) -> None:
    if path is not None and is_file(path):
        media_type = by_suffix(path, TABLE_TYPES)
    else:
        media_type = JSON if terminal.as_json else CSV
    save(
        terminal, path, lambda file: write(file, media_type), _show_rows if media_type == CSV else show_lines
    )


def save(
    terminal: "Terminal", path: Path | None, write: Write, preview: Callable[["Terminal", IO[str]], None]
) -> None:
    if path is not None and is_file(path):
        with whole_file(path) as file:
            about = write(file)
        terminal.answer({**about, "output": str(path)}, _show_saved)
        return
    if terminal.is_interactive:
        with TemporaryFile() as file:
            about = write(file)
            file.seek(0)
            preview(terminal, io.TextIOWrapper(file, "utf-8", newline=""))
    else:
        about = write(sys.stdout.buffer)
        sys.stdout.buffer.flush()
    terminal.warn(about["warnings"])


def show_lines(terminal: "Terminal", text: IO[str]) -> None:
    for line in text:
        terminal.line(line.rstrip("\n").expandtabs(4))


def _show_rows(terminal: "Terminal", text: IO[str]) -> None:
    csv.field_size_limit(sys.maxsize)
    rows = csv.reader(text)
    headers = next(rows)
    first = [
        [
            _figure(cell) if _FIGURES.fullmatch(header) else cell
            for header, cell in zip(headers, row, strict=True)
        ]
        for row in islice(rows, _PREVIEW_ROWS)
    ]
    terminal.table(headers, first)
    if more := sum(1 for _ in rows):
        terminal.note(f"... and {more:,} more rows. Save them all with -o FILE.")


def _figure(cell: str) -> float | str | None:
    """A column of the user's own may have such a name too."""
    try:
        return float(cell)
    except ValueError:
        return cell or None


def _show_saved(terminal: "Terminal", about: dict[str, Any]) -> None:
    ref = about["model"] if about["version"] is None else f"{about['model']}:{about['version']}"
    terminal.line(f"Wrote {about['output']} from {ref}.")
