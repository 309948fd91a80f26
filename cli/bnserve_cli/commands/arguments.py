"""Kinds of argument that several commands take."""

import json
import math
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from bnserve.errors import quote

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

INPUT_FILE = click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)


def source(path: Path | None) -> Any:
    """`-` stands for standard input."""
    return sys.stdin.buffer if path == Path("-") else path


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def pairs(read: Callable[[str], Any] = str) -> Callable[..., dict[str, Any] | None]:
    """A callback that joins `NAME=VALUE` arguments, or JSON objects, into one dictionary."""

    def join(
        _context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]
    ) -> dict[str, Any] | None:
        joined: dict[str, Any] = {}
        for text in texts:
            found = _pair(text, read)
            if repeated := found.keys() & joined.keys():
                raise click.BadParameter(f"{quote(min(repeated))} is given twice.")
            joined |= found
        return joined or None

    return join


def _pair(text: str, read: Callable[[str], Any]) -> dict[str, Any]:
    if isinstance(whole := json_or_text(text), dict):
        return whole
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise click.BadParameter(f"Write NAME=VALUE or a JSON object, not {quote(text)}.")
    try:
        return {name: read(value)}
    except ValueError:
        raise click.BadParameter(f"{quote(name)} needs numbers, not {quote(value)}.") from None


def pair_option(*names: str, metavar: str, help: str, read: Callable[[str], Any] = json_or_text) -> Decorator:
    return click.option(*names, multiple=True, callback=pairs(read), metavar=metavar, help=help)


def list_option(*names: str, metavar: str, help: str) -> Decorator:
    return click.option(
        *names, multiple=True, callback=lambda _, __, given: list(given) or None, metavar=metavar, help=help
    )


def _numbers_option(name: str, metavar: str, help: str) -> Decorator:
    def read(_context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]) -> Any:
        try:
            found = [number for text in texts for number in numbers(text)]
        except ValueError:
            found = [math.nan]
        if not all(map(math.isfinite, found)):
            raise click.BadParameter(f"Write numbers with commas between them, not {quote(' '.join(texts))}.")
        return found or None

    return click.option(name, multiple=True, callback=read, metavar=metavar, help=help)


def take(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove some options, and return those of them that were given."""
    return {name: value for name in names if (value := options.pop(name)) is not None}


_READ_OPTIONS = {
    "header": click.option(
        "--header/--no-header", default=None, help="Whether the first row names the columns."
    ),
    "skip_rows": click.option("--skip-rows", type=int, help="Lines above the header."),
    "header_rows": click.option("--header-rows", type=int, help="Rows of the header, with any units."),
    "sheet": click.option("--sheet", help="A workbook's sheet, by name or by number."),
    "separator": click.option("--separator", help="The character between cells, or tab or space."),
    "encoding": click.option("--encoding", help="The text encoding, such as cp1251."),
    "decimal": click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    "date_order": click.option(
        "--date-order", type=click.Choice(["dmy", "mdy", "ymd"]), help="Day, month or year first."
    ),
    "missing_values": list_option(
        "--missing-values", metavar="WORD", help="A word that means a gap; may repeat."
    ),
}


def read_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options for reading a table. The function gets them together, as `reading`."""

    @wraps(function)
    def gather(*arguments: Any, **options: Any) -> Any:
        reading = take(options, *_READ_OPTIONS)
        return function(*arguments, reading=reading, **options)

    decorated: Callable[..., Any] = gather
    for add in reversed(_READ_OPTIONS.values()):
        decorated = add(decorated)
    return decorated


gaps = click.option(
    "--gaps", type=click.Choice(["model", "unknown"]), help="unknown sums out every empty cell."
)
interval = click.option(
    "--interval", type=float, metavar="LEVEL", help="Add credible intervals, such as 0.9."
)
quantiles = _numbers_option("--quantiles", "LEVELS", "A number's quantiles.  [default: 0.05,0.5,0.95]")
above = _numbers_option("--above", "LIMITS", "Add a number's chance of passing each, such as 10,30.")
class_costs = pair_option("--costs", metavar="JSON", help='Costs of mistakes: {"true": {"predicted": 5}}.')
output = click.option(
    "-o", "--output", type=OUTPUT_FILE, help="Write to this file; its suffix tells the format."
)
evidence = click.argument("evidence", nargs=-1, callback=pairs(), metavar="[NODE=STATE]...")
do = pair_option(
    "--do", metavar="NODE=STATE", help="Set a node, as an experiment would; may repeat.", read=str
)
likelihoods = pair_option(
    "--likelihood",
    "likelihoods",
    metavar="NODE=0.8,0.2",
    help="Soft evidence: a weight for each state.",
    read=numbers,
)
