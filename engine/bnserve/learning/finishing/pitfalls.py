"""Warnings about a table that would make a model look better, or be less useful, than its user thinks."""

from collections.abc import Sequence

import numpy as np

from bnserve.core.kernels import Counts
from bnserve.core.notices import Notice
from bnserve.errors import quote, quote_all
from bnserve.evaluation.number_metrics import is_covered
from bnserve.evaluation.results import HeldOut, HeldOutNumbers
from bnserve.learning.control import Control
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.information import class_information
from bnserve.learning.counting.state_table import StateTable, some_rows
from bnserve.learning.discretize.cuts import mdl_positions
from bnserve.learning.problem import TrainingProblem

_FEWEST_ROWS = 30
_LOW_COVER = 0.8
_SCREENED_ROWS = 1_000
# A feature leaks if it alone removes all but this share of the mistakes of guessing the commonest class,
# or of the variance of a number's rank.
_LEAK_MISTAKES = 0.03
_FEWEST_BINS, _MOST_BINS, _ROWS_A_BIN = 8, 32, 8


def leakage_warnings(problem: TrainingProblem, control: Control) -> list[Notice]:
    data, rng = problem.states_at_hand(control), control.rng()
    if data.target is None or data.total < _FEWEST_ROWS:
        return []
    leaks = _class_leaks(data, rng) if problem.numbers is None else _number_leaks(problem, rng)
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


def low_cover_warnings(held_out: HeldOutNumbers) -> list[Notice]:
    """Where the 90% interval holds clearly too few of the held-out rows."""
    shares = held_out.row_weights / held_out.row_weights.sum()
    cover, error = is_covered(held_out) @ shares, np.sqrt(0.9 * 0.1 * (shares @ shares))
    if cover >= min(_LOW_COVER, 0.9 - 3 * error):
        return []
    return [
        Notice(
            "low_cover",
            f"The 90% interval held only {cover:.0%} of the held-out rows, so the model is surer than it "
            "should be. If the target moves with time, predict its change: no answer leaves the range of "
            "training.",
        )
    ]


def _class_leaks(data: StateTable, rng: np.random.Generator) -> list[str]:
    sample = data if data.rows <= _SCREENED_ROWS else data.take(rng.integers(data.rows, size=_SCREENED_ROWS))
    information = class_information(sample)
    suspects = np.flatnonzero(information >= 0.8 * information[data.class_node] - 1e-9).tolist()
    return [data.variables[node].name for node in suspects if node != data.target and _leaks(data, node)]


def _number_leaks(problem: TrainingProblem, rng: np.random.Generator) -> list[str]:
    """By rank, so that extreme rows decide nothing; and on its own bins, as a learner's may be wide."""
    some = some_rows(len(problem.rows), _SCREENED_ROWS, rng)
    rows, weights = problem.rows[some], problem.training.weights
    weights = np.ones(len(rows)) if weights is None else weights[some]
    places = np.unique_inverse(problem.truth_of(rows)).inverse_indices
    totals = np.bincount(places, weights)
    ranks = (totals.cumsum() - totals / 2)[places] / totals.sum() - 0.5
    cases = weights if problem.training.tallied else None
    bins, leaks = np.clip(len(rows) // _ROWS_A_BIN, _FEWEST_BINS, _MOST_BINS), []
    for coded in problem.columns if len(totals) > 1 else ():
        states = coded.codes[rows] + np.intp(1)
        if coded.highs is not None and coded.levels > bins:
            states = np.where(states, 1 + np.sort(states).searchsorted(states) * bins // len(rows), 0)
        # A state with one row could not have been learnt.
        sums, sizes = (np.bincount(states, each) for each in (weights * ranks, weights))
        means = np.divide(sums, sizes, out=np.zeros(len(sums)), where=np.bincount(states, cases) > 1)
        if weights @ (ranks - means[states]) ** 2 <= _LEAK_MISTAKES * (weights @ ranks**2):
            leaks.append(coded.column.name)
    return [name for name in leaks if name != problem.spec.target]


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
