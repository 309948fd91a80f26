"""Columns and arcs that a user names in a learner's options."""

from collections.abc import Collection, Iterable, Sequence

from bnserve.core.network import topological_order
from bnserve.errors import BnserveError, quote, suggest

Arcs = tuple[tuple[str, str], ...]


def check_known(option: str, names: Iterable[str], columns: Collection[str]) -> None:
    known = set(columns)
    for name in names:
        if name not in known:
            raise BnserveError(f"In {option}, {quote(name)} is not a column. {suggest(name, columns)}")


def check_once(option: str, names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise BnserveError(f"In {option}, {quote(name)} is named twice.")
        seen.add(name)


def ends_of(arcs: Iterable[tuple[str, str]]) -> list[str]:
    return list(dict.fromkeys(name for arc in arcs for name in arc))


def parents_of(arcs: Iterable[tuple[str, str]], names: Sequence[str]) -> list[tuple[int, ...]]:
    """Each name's parents, as positions in `names`. A cycle is refused."""
    nodes = {name: node for node, name in enumerate(names)}
    parents: list[list[int]] = [[] for _ in names]
    for parent, child in dict.fromkeys(arcs):
        parents[nodes[child]].append(nodes[parent])
    topological_order(parents, names)
    return [tuple(each) for each in parents]


def quote_arc(parent: str, child: str) -> str:
    return f"{quote(parent)} -> {quote(child)}"
