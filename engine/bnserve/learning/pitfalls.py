"""Warnings about a table that would make a model look better, or be less useful, than its user thinks."""

from collections.abc import Sequence

import numpy as np

from bnserve.core.kernels import Counts
from bnserve.core.notices import Notice
from bnserve.errors import quote, quote_all
from bnserve.evaluation.results import HeldOut
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.information import class_information
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.cuts import mdl_positions

_FEWEST_ROWS = 30
_SCREENED_ROWS = 1_000
# A feature leaks if it alone removes all but this share of the mistakes of guessing the commonest class.
_LEAK_MISTAKES = 0.03


def leakage_warnings(data: StateTable, rng: np.random.Generator) -> list[Notice]:
    if data.target is None or data.total < _FEWEST_ROWS:
        return []
    sample = data if data.rows <= _SCREENED_ROWS else data.take(rng.integers(data.rows, size=_SCREENED_ROWS))
    information = class_information(sample)
    suspects = np.flatnonzero(information >= 0.8 * information[data.target] - 1e-9).tolist()
    leaks = [data.variables[node].name for node in suspects if node != data.target and _leaks(data, node)]
    if not leaks:
        return []
    return [
        Notice(
            "leakage",
            f"Possible leakage: {quote_all(leaks)} alone predicts the target almost perfectly. If a column "
            'is known only after the outcome, leave it out with {"kind": "ignored"} in columns.',
        )
    ]


def rare_class_warnings(held_out: HeldOut, classes: Sequence[str]) -> list[Notice]:
    actual = np.bincount(held_out.truth, held_out.row_weights, len(classes))
    found = np.bincount(
        held_out.truth, held_out.row_weights * (held_out.choices == held_out.truth), len(classes)
    )
    missed = np.flatnonzero((actual < 0.5 * actual.max()) & (found < 0.5 * actual)).tolist()
    if not missed:
        return []
    shown = ", ".join(
        f"{quote(classes[label])} (found {found[label]:.0f} of {actual[label]:.0f})" for label in missed[:5]
    )
    return [
        Notice(
            "rare_class",
            f"A rare class is mostly missed: {shown}. If missing it is costly, train with positive_class "
            "and a wanted sensitivity, or with costs.",
        )
    ]


def _leaks(data: StateTable, node: int) -> bool:
    counts = count_family(data, (node, data.class_node))
    if node in data.adjustable:
        bins = data.bins(node)
        counts = np.vstack(
            [np.add.reduceat(counts[:bins], [0, *mdl_positions(counts[:bins])[0]]), counts[bins:]]
        )
    return _mistakes(counts) <= _LEAK_MISTAKES * _mistakes(counts.sum(axis=0, keepdims=True))


def _mistakes(counts: Counts) -> float:
    """Those of guessing each state's commonest class. A state with one row could not have been learnt."""
    right = counts.max(axis=1)
    return float(counts.sum() - right[right > 1].sum())
