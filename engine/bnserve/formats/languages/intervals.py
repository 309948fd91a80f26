"""Nodes whose states stand for numbers or ranges, which GeNIe and Hugin may leave unnamed."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

from bnserve.errors import quote
from bnserve.formats.draft import check_states
from bnserve.formats.syntax.names import EDGE
from bnserve.formats.syntax.scanner import error_at

_SQUARE_END = (re.compile(r"\](?<=[\d.f]\])(?!\s*+\{)"), re.compile(r"\[(?<=[\d.f]\[)"))
# In round brackets, two finite numbers are a position or the label of a row.
_BARE_RANGE = re.compile(
    rf'"(?:[^"\\\n]++|\\.)*+"|([\[(\]]{EDGE} ?[,;] ?(?:{EDGE}[\]\[]|\+?[Ii]nf\))|\[{EDGE} ?[,;] ?{EDGE}\))'
)


def with_ranges_quoted(text: str) -> str:
    """pgmpy and aGrUM write states such as (0.0, 1.5] and [0;1.5[ without the quotes that they need."""
    if not any(pattern.search(text) for pattern in _SQUARE_END) and not re.search(
        r"\[-?\d[\d.]*+ ?[,;]", text
    ):
        return text
    return _BARE_RANGE.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], text)


def read_edges(text: str, count: int, node: str, line: int) -> tuple[float, ...]:
    check_states(node, count - 1)
    with suppress(ValueError):
        edges = tuple(map(float, text.split(maxsplit=count)))
        if len(edges) == count and not any(map(math.isnan, edges)) and list(edges) == sorted(edges):
            return edges
    raise error_at(line, f"the states of {quote(node)} need {count} numbers in rising order.")


def fill_names(names: Sequence[str], spare: Sequence[str]) -> tuple[str, ...]:
    return tuple(name or other for name, other in zip(names, spare, strict=False))
