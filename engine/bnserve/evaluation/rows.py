"""Rows that need not be independent or count alike, and how to deal them into parts that share nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnserve.core.kernels import Codes, Flags, Floats, Ints
from bnserve.errors import BnserveError, quote

MAX_TOTAL_WEIGHT = 1e12


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows of a table, by their `positions`. Each other array has a value for each, or is None.

    `weights` are above zero, and a weight of n counts as n rows. Rows with equal `groups` depend on each
    other. `times` order the rows. In a `tallied` table each row stands for the cases that were found to be
    alike, so a split divides its weight. Any other row is one case, and stays whole.
    """

    positions: Ints
    weights: Floats | None = None
    groups: Ints | None = None
    times: Floats | None = None
    tallied: bool = False

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        def join(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return None if arrays[0] is None else np.concatenate(arrays)

        return cls(join("positions"), join("weights"), join("groups"), join("times"), parts[0].tallied)

    @property
    def cases(self) -> Ints | None:
        """What is independent, as `HeldOut.groups` has it. A weight does not make several cases of one."""
        return (
            self.positions
            if self.groups is None and self.weights is not None and not self.tallied
            else self.groups
        )

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, places: Ints | Flags) -> "Rows":
        return Rows(
            self.positions[places],
            None if self.weights is None else self.weights[places],
            None if self.groups is None else self.groups[places],
            None if self.times is None else self.times[places],
            self.tallied,
        )

    def merged(self) -> "Rows":
        """With the pieces of each divided row joined again."""
        if not self.tallied:
            return self
        _, firsts, row_of_piece, _ = np.unique_all(self.positions)
        return replace(self.take(firsts), weights=np.bincount(row_of_piece, self.weights).astype(np.float64))

    def count_units(self) -> float:
        """How many things a split can tell apart: groups, tallied cases, or rows."""
        if self.tallied and self.weights is not None:
            return float(np.ceil(self.weights).sum())
        return len(self) if self.groups is None else int(np.count_nonzero(np.bincount(self.groups)))


def check_weights(name: str, weights: Floats, positions: Ints) -> None:
    """Refuse a column of weights that is unfit in any of these rows."""
    own, subject = weights[positions], f"The weight {quote(name)}"
    for fault, wrong in (("empty", np.isnan(own)), ("negative", own < 0), ("infinite", np.isinf(own))):
        if wrong.any():
            raise BnserveError(
                f"{subject} is {fault} in {wrong.sum():,} of the rows; the first is row "
                f"{positions[wrong.argmax()] + 1:,}. Give each row a number, or zero to leave it out."
            )
    if not own.any():
        raise BnserveError(f"{subject} is zero in every row, so no row is left.")
    if own.max() > MAX_TOTAL_WEIGHT or own.sum() > MAX_TOTAL_WEIGHT:
        raise BnserveError(f"{subject} adds up to more than {MAX_TOTAL_WEIGHT:g} rows. Scale it down.")


def group_numbers(codes: Codes) -> Ints:
    """A column's codes as groups. Each gap, which has the code -1, is a group of its own."""
    return np.where(codes < 0, int(codes.max()) + 1 + np.arange(len(codes)), codes)


def deal(rows: Rows, labels: Codes, count: int, rng: np.random.Generator) -> tuple[Rows, Ints]:
    """The rows, and for each its part among `count`. Each part gets its share of every class."""
    if rows.tallied:
        return _divide(rows, np.full(count, 1 / count), rng)
    turns, _ = _turns(rows, labels, rng)
    return rows, turns % count


def set_aside(rows: Rows, labels: Codes, share: float, rng: np.random.Generator) -> tuple[Rows, Flags]:
    """The rows, and which are in this share of them. It has one of every class that has several."""
    if rows.tallied:
        pieces, parts = _divide(rows, np.array([share, 1 - share]), rng)
        return pieces, parts == 0
    turns, strata = _turns(rows, labels, rng)
    share = min(max(share, 1 / len(strata)), 1 - 1 / len(strata))
    picked = np.diff(np.floor(np.arange(len(strata) + 1) * share + 0.5)) > 0
    _, starts, _, lengths = np.unique_all(strata)
    missed = (lengths > 1) & ~np.logical_or.reduceat(picked, starts)
    picked[(starts + lengths - 1)[missed]] = True
    return rows, picked[turns]


def _divide(rows: Rows, shares: Floats, rng: np.random.Generator) -> tuple[Rows, Ints]:
    """Send each tallied case to a part at random. A row becomes one piece for each part that got any."""
    assert rows.weights is not None
    cases = np.ceil(rows.weights)
    drawn = rng.multinomial(cases.astype(np.int64), shares)
    places, parts = drawn.nonzero()
    weights = drawn[places, parts] * (rows.weights / cases)[places]
    return replace(rows.take(places), weights=weights), parts


def _turns(rows: Rows, labels: Codes, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Line the groups up by class, then the heaviest first. Gives each row's turn, and each turn's class."""
    if rows.groups is None:
        group_of_row, strata = np.arange(len(rows)), labels.astype(np.int64)
    else:
        group_of_row = np.unique_inverse(rows.groups).inverse_indices
        strata = _rarest_classes(labels, group_of_row)
    sizes = np.bincount(group_of_row, rows.weights)
    order = np.lexsort((rng.permutation(len(sizes)), -sizes, strata))
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order))
    return turns[group_of_row], strata[order]


def _rarest_classes(labels: Codes, group_of_row: Ints) -> Ints:
    """For each group, the rank by size of the rarest class in it. One ill visit makes an ill patient."""
    ranks = np.argsort(np.argsort(np.bincount(labels), kind="stable"))
    rarest = np.full(group_of_row.max() + 1, len(ranks))
    np.minimum.at(rarest, group_of_row, ranks[labels])
    return rarest
