"""GeNIe's `mau` nodes, which are weighted sums of utilities or of other such sums."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from bnserve.core.gates import Gate
from bnserve.core.kernels import Floats
from bnserve.core.network import UTILITY_STATES, Network, Variable
from bnserve.core.notices import Notice
from bnserve.errors import quote, quote_all
from bnserve.formats.draft import Family, NetworkDraft
from bnserve.formats.syntax.numbers import read_numbers
from bnserve.formats.syntax.scanner import error_at
from bnserve.formats.syntax.xml_tree import Element, add, line_of, text_of


def weigh_utilities(draft: NetworkDraft, sums: Sequence[Element]) -> None:
    """Multiply each utility by its weight in the whole. A file lists a sum after all its terms."""
    places = {element.get("id", ""): place for place, element in enumerate(sums)}
    weights: dict[str, float] = {}
    for place, element in reversed(list(enumerate(sums))):
        name, line, terms = element.get("id", ""), line_of(element), text_of(element, "parents").split()
        factors = read_numbers(text_of(element, "weights"), line).tolist()
        are_utilities = (
            draft.kinds.get(term) == "utility" or places.get(term, place) < place for term in terms
        )
        if len(factors) != len(terms) or not all(are_utilities):
            raise error_at(
                line,
                f"{quote(name)} must be a weighted sum of the utilities before it. bnserve does not work out "
                "expressions, or weights that depend on other nodes.",
            )
        for term, factor in zip(terms, factors, strict=True):
            weights[term] = weights.get(term, 0.0) + factor * weights.get(name, 1.0)
    weighted = [name for name, kind in draft.kinds.items() if kind == "utility" and weights.get(name, 1) != 1]
    for name in weighted:
        written = draft.tables[name]
        draft.tables[name] = replace(written, fill=partial(_weighted, written.fill, weights[name]))
    if weighted:
        message = (
            f"The utilities of {quote_all(weighted)} were multiplied by their weights, so that they add up."
        )
        draft.warnings.append(Notice("utilities_weighted", message))


def _weighted(fill: Callable[[Family], Floats | Gate], weight: float, family: Family) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(fill(family), np.float64) * weight


def add_sum(nodes: Element, network: Network) -> Variable:
    """Write the plain sum of all the utilities, under a name that is free."""
    terms = [utility.name for utility in network.utilities]
    taken = {name.casefold() for name in (*network.index, *terms)}
    name = next(
        name for name in (f"Total{number or ''}" for number in count()) if name.casefold() not in taken
    )
    element = add(nodes, "mau", id=name)
    add(element, "parents", " ".join(terms))
    add(element, "weights", " ".join("1" for _ in terms))
    return Variable(name, UTILITY_STATES)
