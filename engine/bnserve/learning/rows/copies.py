"""Tells rows that were copied from rows that are equal by chance.

Where columns have few values, or depend on each other, independent rows are often equal. But then many more
are nearly equal: a likely row has likely neighbours. A copy has none. So a distinct row is called isolated if
it still differs from every other once a third of the features are hidden, and a table has copies if the rows
that repeat are often isolated, and about as often as those that do not. The test needs no model of the
table, and so no model can mislead it.
"""

from collections.abc import Sequence
from math import sqrt

import numpy as np
import pandas as pd

from bnserve.core.kernels import Codes, Flags, Floats, Ints
from bnserve.learning.counting.state_table import some_rows

# Fewer distinct rows than this are a table of a few kinds of case, whose repeats are its frequencies.
_FEWEST_DISTINCT = 50
_FEWEST_REPEATED = 20
_LEAST_SURPLUS = 0.03
_MOSTLY = 0.7
_OFTEN = 0.4
_ABOUT_AS_OFTEN = 0.8
_HIDINGS = 6
# Rows that typically repeat more often than this are kinds of case too, unless all repeat alike.
_MOST_COPIES = 12
_ALWAYS_EXAMINED_ROWS = 50_000


def fingerprints(columns: Sequence[Codes], rows: Ints) -> Ints:
    """A 64-bit hash of each of these rows."""
    hashes = np.zeros(len(rows), np.int64)
    for codes in columns:
        hashes += codes.take(rows)
        hashes *= 0x5851F42D4C957F2D  # odd, so that no bit is lost as it wraps around
        hashes ^= hashes >> 29
    return hashes


def originals(features: Sequence[Codes], others: Sequence[Codes], rows: Ints) -> Flags | None:
    """Which of the rows to keep, so that copies add nothing; None if the table has no copies.

    A copy also equals its original in the `others`, such as the class.
    """
    if len(rows) < _FEWEST_DISTINCT + _FEWEST_REPEATED or not features:
        return None
    # A sample of this size holds both rows of about 450 pairs, if every row has one copy.
    sample = rows[some_rows(len(rows), int(30 * sqrt(len(rows))), np.random.default_rng(0))]
    hashes = np.sort(fingerprints([*features, *others], sample))
    if np.count_nonzero(hashes[1:] == hashes[:-1]) < _LEAST_SURPLUS * len(sample) ** 2 / len(rows) / 2:
        return None
    if len(rows) > _ALWAYS_EXAMINED_ROWS:
        _, firsts, _, repeats = np.unique_all(fingerprints([*features, *others], sample))
        if not _look_copied(_isolated(features, sample[firsts]), repeats > 1):
            return None

    _, firsts, kind_of_row, repeats = np.unique_all(fingerprints([*features, *others], rows))
    cases = _independent_cases(features, rows[firsts], repeats)
    if cases is None:
        return None
    by_kind = np.argsort(kind_of_row, kind="stable")
    occurrence = np.empty(len(rows), np.int64)
    occurrence[by_kind] = np.arange(len(rows)) - np.repeat(repeats.cumsum() - repeats, repeats)
    return occurrence < cases[kind_of_row]


def is_tally(features: Sequence[Codes], others: Sequence[Codes], rows: Ints, weights: Floats) -> bool:
    """Whether the weights count cases that are equal by chance, as in a table of counts."""
    heavy = weights > 1
    if not heavy.any() or weights.sum() < _FEWEST_DISTINCT:
        return False
    if len(np.unique(fingerprints([*features, *others], rows))) < 0.9 * len(rows):
        return False
    return not _look_copied(_isolated(features, rows), heavy)


def _independent_cases(features: Sequence[Codes], distinct: Ints, repeats: Ints) -> Ints | None:
    """How many of each distinct row's `repeats` are cases of their own; None if all are."""
    if len(distinct) < _FEWEST_DISTINCT:
        return None
    # A file that was joined to itself shows in the numbers alone, however few values its columns have.
    factor = np.gcd.reduce(repeats)
    if 1 < factor <= _MOST_COPIES and np.mean(repeats == factor) > 0.25:
        again = _independent_cases(features, distinct, repeats // factor)
        return repeats // factor if again is None else again

    repeated = repeats > 1
    if repeated.sum() < _FEWEST_REPEATED or len(distinct) > (1 - _LEAST_SURPLUS) * repeats.sum():
        return None
    isolated, typical = _isolated(features, distinct), np.median(repeats[repeated])
    if not _look_copied(isolated, repeated) or (typical > _MOST_COPIES and np.ptp(repeats)):
        return None
    # A row with neighbours, or a very common one such as all zeros, was copied about as much as the rest.
    copied = isolated & (repeats <= 10 * typical)
    scaled = np.maximum(np.rint(repeats / repeats[copied].mean()), 1).astype(np.int64)
    return np.where(copied, 1, scaled)


def _look_copied(isolated: Flags, repeated: Flags) -> bool:
    """Whether the distinct rows that are `repeated` lack the neighbours that chance would give them."""
    if not repeated.any():
        return False
    share, of_singles = isolated[repeated].mean(), 1.0 if repeated.all() else isolated[~repeated].mean()
    return bool(share >= min(_MOSTLY, max(_OFTEN, _ABOUT_AS_OFTEN * of_singles)))


def _isolated(features: Sequence[Codes], distinct: Ints) -> Flags:
    """Whether each row differs from all the others under most ways of hiding a third of the features."""
    rng, shown = np.random.default_rng(0), 2 * len(features) // 3
    matches = np.zeros(len(distinct), np.int64)
    for _ in range(_HIDINGS):
        some = [features[place] for place in rng.permutation(len(features))[:shown]]
        matches += pd.Index(fingerprints(some, distinct)).duplicated(keep=False)
    return matches <= _HIDINGS // 3
