"""Naive Bayes that chooses its features and their bins, after B-Course (Myllymäki et al. 2002)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bnserve.core.kernels import Ints
from bnserve.core.notices import Notice
from bnserve.core.options import option
from bnserve.learning.control import Control
from bnserve.learning.counting.information import by_information
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.coarsening import coarsen, grid_counts, usual_bins
from bnserve.learning.discretize.cuts import quantile_positions
from bnserve.learning.parameters.backoff import STRENGTHS
from bnserve.learning.parameters.class_backoff import ClassFamily
from bnserve.learning.parameters.left_out import (
    MOST_COUNTED_ROWS,
    Singles,
    judged_sample,
    left_out_prior,
    lucky_gain,
    mean_log_loss,
    mean_over_rows,
    odds_of,
    of_true_class,
)
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.results import Report
from bnserve.learning.search.screening import most_informative
from bnserve.learning.structure import Structure, unconnected

# The share of left-out rows that are classed rightly, then their mean log probability: more is better.
Merit = tuple[float, float]

_BIN_COUNTS = (2, 3, 5, 8, 16)
_SCORES_A_TRY = 2**17
_KEPT_SCORES = 2**26
_MOST_SWEEPS = 6


@dataclass(frozen=True)
class SelectiveOptions(TableOptions):
    restarts: int = option(
        0,
        "Searches from a random choice, after those from no feature and from all.",
        at_least=0,
        at_most=100_000,
    )
    max_columns: int = option(
        200, "A wider table is cut to its most informative columns.", at_least=2, at_most=5_000
    )


@dataclass(frozen=True, eq=False)
class _Feature:
    """`factors[choice, class, row]` are left-out log factors. The first choice drops the feature."""

    node: int
    binnings: list[Ints]
    factors: Singles


def learn(data: StateTable, options: SelectiveOptions, control: Control) -> Structure:
    counted = data.sample(MOST_COUNTED_ROWS, control.rng())
    positions, _ = usual_bins(counted)
    features, search, warnings = _prepare(counted, positions, options.max_columns, control.part(0, 0.3))
    choices, curve = search.run(options.restarts, control.part(0.3, 1))

    graph, described = unconnected(data), list[dict[str, Any]]()
    accuracy, log_score = search.merit(choices)
    for place in np.flatnonzero(choices).tolist():
        node, binnings = features[place].node, features[place].binnings
        graph[node] = (data.class_node,)
        if binnings:
            positions[node] = binnings[choices[place] - 1]
        without = search.merit(choices * (np.arange(len(choices)) != place))
        described.append(
            {
                "feature": data.variables[node].name,
                "bins": len(positions[node]) + 1 if binnings else None,
                "accuracy_lost_without": accuracy - without[0],
                "log_loss_added_without": log_score - without[1],
            }
        )
    described.sort(key=lambda each: (-each["accuracy_lost_without"], -each["log_loss_added_without"]))
    metrics = {"left_out_accuracy": accuracy, "left_out_log_loss": -log_score}
    report = Report(metrics, {"best_left_out_accuracy": curve}, {"selected": described}, warnings)
    return Structure(coarsen(data, positions), (graph,), report)


class _FeatureSearch:
    def __init__(self, features: list[_Feature], prior: Singles, sample: StateTable) -> None:
        self._factors, self._prior, self._sample = [each.factors for each in features], prior, sample

    def run(self, restarts: int, control: Control) -> tuple[Ints, list[float]]:
        """The best choice for each feature, and the best accuracy after each climb."""
        random, count = control.rng(1), len(self._factors)
        best, top, curve = np.zeros(count, np.int64), (-1.0, 0.0), list[float]()
        for turn in range(restarts + 2):
            if turn and control.out_of_time():
                break
            if turn == 0:  # from no feature, the most informative first
                choices, order = np.zeros(count, np.int64), np.arange(count)
            elif turn == 1:  # from all, the least informative first
                choices, order = np.ones(count, np.int64), np.arange(count)[::-1]
            else:
                choices = random.integers([len(each) for each in self._factors], size=count)
                order = random.permutation(count)
            part = control.part(turn / (restarts + 2), (turn + 1) / (restarts + 2))
            self._climb(choices, order.tolist(), part)
            if (merit := self.merit(choices)) > top:
                best, top = choices, merit
            curve.append(top[0])
        return best, curve

    def merit(self, choices: Ints) -> Merit:
        return self._merits(self._scores(choices)[np.newaxis])[0]

    def _climb(self, choices: Ints, order: list[int], control: Control) -> None:
        """Give each feature in turn its best choice, until none changes."""
        scores, unchanged = self._scores(choices), 0
        for turn, place in enumerate(order * _MOST_SWEEPS):
            control.report(turn / len(order) / _MOST_SWEEPS)
            if unchanged == len(order) or (choices.any() and control.out_of_time()):
                return
            factors = self._factors[place]
            tries = factors + (scores - factors[choices[place]])
            merits = self._merits(tries)
            best = merits.index(max(merits))
            unchanged = unchanged + 1 if best == choices[place] else 1
            choices[place], scores = best, tries[best]

    def _scores(self, choices: Ints) -> Singles:
        return sum((each[choice] for each, choice in zip(self._factors, choices, strict=True)), self._prior)

    def _merits(self, tries: Singles) -> list[Merit]:
        odds = odds_of(tries)
        right = of_true_class(odds, self._sample) == 1
        accuracies = mean_over_rows(right, self._sample).round(12)
        log_scores = -mean_log_loss(odds, self._sample).round(6)
        return list(zip(accuracies.tolist(), log_scores.tolist(), strict=True))


def _prepare(
    data: StateTable, positions: dict[int, Ints], most_columns: int, control: Control
) -> tuple[list[_Feature], _FeatureSearch, tuple[Notice, ...]]:
    """The features to search, the most informative first; as many as their factors have room for."""
    coarse, classes = coarsen(data, positions), int(data.sizes[data.class_node])
    room = _KEPT_SCORES // (len(_BIN_COUNTS) + 2)
    most_scores = min(_SCORES_A_TRY, room // min(most_columns, len(data.variables)))
    sample = judged_sample(data, most_scores, control.rng(2))
    nodes, warnings = most_informative(coarse, min(most_columns, room // (sample.rows * classes)), control)
    searched, features, prior = set(nodes), [], left_out_prior(data, sample)
    for turn, node in enumerate(filter(searched.__contains__, by_information(coarse))):
        control.report(turn / len(nodes))
        feature = _feature(data, node, positions.get(node), sample)
        # A feature that tells nothing by itself could raise the accuracy only by luck.
        losses = mean_log_loss(odds_of(prior + feature.factors), sample)
        if losses[1:].min() < losses[0] - lucky_gain(len(data.features), sample.total):
            features.append(feature)
    return features, _FeatureSearch(features, prior, sample), warnings


def _feature(data: StateTable, node: int, first: Ints | None, sample: StateTable) -> _Feature:
    """`first` are the usual cuts of a numeric node, which is tried on other bins too."""
    counted, judged = data.select([node]), sample.select([node])
    binnings, tables = [], [(counted, judged)]
    if first is not None:
        totals = grid_counts(data, node).sum(axis=1)
        tried = [first, *(quantile_positions(totals, bins) for bins in _BIN_COUNTS)]
        binnings = list({each.tobytes(): each for each in tried}.values())
        tables = [(coarsen(counted, {0: each}), coarsen(judged, {0: each})) for each in binnings]
    factors = [ClassFamily.count(table, 0).left_out_score(rows, STRENGTHS[0]) for table, rows in tables]
    return _Feature(node, binnings, np.stack([np.zeros_like(factors[0]), *factors]))
