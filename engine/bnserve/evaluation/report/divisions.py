"""Ways to divide the scored rows into named parts: by a column's values, or by time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bnserve.core.column import CodedColumn
from bnserve.core.kernels import Floats, Ints
from bnserve.core.model import Model
from bnserve.core.network import GAP_STATE, bin_names
from bnserve.data.cells.dates import date_text
from bnserve.evaluation.folds import DEFAULT_FOLDS

MOST_PARTS = 20
_FEW_NUMBERS = 6
_RANGES = 4
_OTHERS = "(others)"


@dataclass(frozen=True, eq=False)
class Division:
    """`parts` has each scored row's place in `names`. A name that quotes cells has a stand-in."""

    by: Literal["subgroup", "period"]
    column: str
    parts: Ints
    names: Sequence[str]
    stand_ins: Sequence[str | None]


def by_subgroup(coded: CodedColumn, rows: Ints, model: Model) -> Division:
    """A part for each category, each of a few numbers, or each quarter of many. Gaps are a part too."""
    name, codes = coded.column.name, coded.codes[rows].astype(np.int64)
    counts = np.bincount(codes[codes >= 0], minlength=coded.levels)
    states = model.variables[model.index[name]].states if name in model.index else ()
    if coded.lows is None or coded.highs is None:
        kept = np.sort(np.argsort(-counts, kind="stable")[: min(MOST_PARTS, np.count_nonzero(counts))])
        part_of_level = np.full(coded.levels, len(kept))
        part_of_level[kept] = np.arange(len(kept))
        names, noun = [coded.states[level] for level in kept], "group"
    elif coded.cuts is not None:
        part_of_level, names, noun = np.arange(coded.levels), list(bin_names(coded.cuts)), "range"
        states = tuple(names)  # The user chose these edges.
    else:
        is_few = coded.levels <= _FEW_NUMBERS
        part_of_level = np.arange(coded.levels) if is_few else _equal_parts(counts, _RANGES)
        text = _day if coded.column.dates else _number
        spans = (part_of_level == part for part in np.unique(part_of_level))
        names, noun = [_span(coded.lows[own][0], coded.highs[own][-1], text) for own in spans], "range"
    stand_ins = [None if one in states else f"{noun} {at} of {len(names)}" for at, one in enumerate(names, 1)]
    parts = np.append(part_of_level, len(names) + 1)[codes]
    return Division("subgroup", name, parts, [*names, _OTHERS, GAP_STATE], [*stand_ins, None, None])


def by_period(column: str, times: Floats, are_dates: bool, folds: Ints) -> Division:
    """The folds of a rolling evaluation, the earliest first; or else stretches with equal numbers of rows."""
    if folds.min() < folds.max():
        parts = np.unique_inverse(-folds).inverse_indices
    else:
        _, _, ranks, counts = np.unique_all(times)
        parts = _equal_parts(counts, DEFAULT_FOLDS)[ranks]
    periods = [times[parts == part] for part in range(parts.max() + 1)]
    names = [_span(own.min(), own.max(), _day if are_dates else _number) for own in periods]
    stand_ins = [f"period {at + 1} of {len(names)}" for at in range(len(names))]
    return Division("period", column, parts, names, stand_ins)


def _equal_parts(counts: Ints, most: int) -> Ints:
    """Each value's part, given how many rows have each in rising order. Equal values are never parted."""
    midway = (counts.cumsum() - counts / 2) / max(counts.sum(), 1)
    return np.unique_inverse(np.minimum(midway * most, most - 1).astype(np.int64)).inverse_indices


def _span(low: float, high: float, text: Callable[[float], str]) -> str:
    return text(low) if low == high else f"{text(low)} to {text(high)}"


def _day(days: float) -> str:
    return date_text(days)[: len("2024-01-31T12:00")]


def _number(value: float) -> str:
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
