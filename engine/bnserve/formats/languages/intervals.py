"""Nodes whose states stand for numbers or ranges, which GeNIe and Hugin may leave unnamed."""

import math
from collections.abc import Sequence
from contextlib import suppress

from bnserve.errors import quote
from bnserve.formats.draft import check_states
from bnserve.formats.syntax.scanner import error_at


def read_edges(text: str, count: int, node: str, line: int) -> tuple[float, ...]:
    check_states(node, count - 1)
    with suppress(ValueError):
        edges = tuple(map(float, text.split(maxsplit=count)))
        if len(edges) == count and not any(map(math.isnan, edges)) and list(edges) == sorted(edges):
            return edges
    raise error_at(line, f"the states of {quote(node)} need {count} numbers in rising order.")


def fill_names(names: Sequence[str], spare: Sequence[str]) -> tuple[str, ...]:
    return tuple(name or other for name, other in zip(names, spare, strict=False))
