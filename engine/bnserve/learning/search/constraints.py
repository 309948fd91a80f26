"""The options that the searches for a best-scoring graph share, and the arcs that they allow."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from bnserve.core.kernels import Flags, Ints
from bnserve.core.limits import MAX_PARENTS
from bnserve.core.options import option
from bnserve.errors import BnserveError, quote
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.search.family_scores import Score
from bnserve.learning.search.named import Arcs, check_known, check_once, ends_of, parents_of, quote_arc


@dataclass(frozen=True)
class SearchOptions(TableOptions):
    score: Score = option("bdeu", "What the graph is scored by.")
    equivalent_rows: float = option(1.0, "The weight of BDeu's prior, in rows.", at_least=1e-6, at_most=1e9)
    max_parents: int = option(5, "The most parents of one node.", at_least=0, at_most=MAX_PARENTS)
    required: Arcs = option((), "Arcs that the graph must have, each as [parent, child].")
    forbidden: Arcs = option((), "Arcs that the graph must not have, each as [parent, child].")
    tiers: tuple[tuple[str, ...], ...] = option(
        (), "Lists of columns, the earliest causes first. No arc leads back to an earlier tier."
    )
    augment: bool = option(False, "Make the class a parent of every feature.")
    blanket_only: bool = option(False, "Keep only the class's Markov blanket.")
    max_rows: int = option(200_000, "The search samples a longer table. Tables use all rows.", at_least=100)
    bootstrap: int = option(
        0, "Resamples to search again, for each arc's confidence; 200 is usual.", at_least=0, at_most=10_000
    )
    averaged: bool = option(False, "With bootstrap: keep the arcs that the resamples agree on.")
    min_confidence: float = option(0.5, "The confidence that an averaged arc needs.", above=0, at_most=1)

    @property
    def puts_class_first(self) -> bool:
        """Then arcs point the way that suits a classifier, and the search settles no direction."""
        return self.augment


def needed_columns(options: SearchOptions) -> list[str]:
    return ends_of(options.required)


def check(options: SearchOptions, columns: Sequence[str], target: str | None) -> None:
    check_known("required", chain(*options.required), columns)
    check_known("forbidden", chain(*options.forbidden), columns)
    check_known("tiers", chain(*options.tiers), columns)
    check_once("tiers", chain(*options.tiers))
    if target is None and (options.augment or options.blanket_only):
        raise BnserveError("augment and blanket_only need a target.")
    if options.averaged and not options.bootstrap:
        raise BnserveError("averaged needs bootstrap: give the number of resamples, such as 200.")
    if options.min_confidence != SearchOptions.min_confidence and not options.averaged:
        raise BnserveError("min_confidence picks the arcs of an averaged network. Set averaged too.")
    reasons = dict.fromkeys(options.required, "required")
    if options.augment and target is not None:
        reasons |= {(target, name): "required by augment" for name in columns if name != target}
    forbidden, tiers = set(options.forbidden), _tier_numbers(options)
    for (parent, child), reason in reasons.items():
        if (parent, child) in forbidden:
            raise BnserveError(f"The arc {quote_arc(parent, child)} is both {reason} and forbidden.")
        if parent in tiers and tiers[parent] > tiers.get(child, len(options.tiers)):
            raise BnserveError(f"The arc {quote_arc(parent, child)} is {reason}, but goes against tiers.")
    for name, parents in zip(columns, parents_of(reasons, columns), strict=True):
        if len(parents) > options.max_parents:
            raise BnserveError(
                f"{quote(name)} is required to have {len(parents)} parents, but max_parents is "
                f"{options.max_parents}."
            )


class Constraints:
    """The options as nodes. Names of columns that were left out are passed over."""

    def __init__(self, data: StateTable, options: SearchOptions) -> None:
        names = [variable.name for variable in data.variables]
        nodes = {name: node for node, name in enumerate(names)}
        arcs = list(options.required)
        if options.augment:
            arcs += [(names[data.class_node], names[node]) for node in data.features]
        self.required = [tuple(sorted(parents)) for parents in parents_of(arcs, names)]
        self.max_parents = options.max_parents
        self._varies = data.sizes > 1
        tiers = _tier_numbers(options)
        self._tiers = np.array([tiers.get(name, np.nan) for name in names])
        self._barred = [[node, *parents] for node, parents in enumerate(self.required)]
        for parent, child in options.forbidden:
            if parent in nodes and child in nodes:
                self._barred[nodes[child]].append(nodes[parent])

    def open_parents(self, node: int, among: Flags) -> Ints:
        """The parents that a search is free to give a node or not."""
        allowed = among & self._varies & self._varies[node] & ~(self._tiers > self._tiers[node])
        allowed[self._barred[node]] = False
        return np.flatnonzero(allowed)

    def may_turn(self, parent: int, child: int) -> bool:
        """Whether an arc is allowed to point the other way."""
        is_held = parent in self.required[child] or self._tiers[child] > self._tiers[parent]
        return not (is_held or child in self._barred[parent])


def _tier_numbers(options: SearchOptions) -> dict[str, int]:
    return {name: number for number, tier in enumerate(options.tiers) for name in tier}
