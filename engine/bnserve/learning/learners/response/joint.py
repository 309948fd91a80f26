"""The density of the features and the target together, under which gaps are summed out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from bnserve.core.density import Density
from bnserve.core.kernels import Codes, Floats, Ints
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.learners.ensemble.densities import Points, fit_mixture, standardised, state_scores

_MOST_FEATURES = 32
# A category of more states would carry its rows' own targets into its scores.
_MOST_CATEGORIES = 32
_MOST_ROWS, _MOST_CLUSTERS = 3_000, 8
_PRIOR_VARIANCE = 0.3
# A category's mean is taken as if it had this many more rows at the mean of all.
_PRIOR_ROWS = 5


def points_of(
    data: StateTable, ranked: Sequence[int], codes: Codes, shares: dict[str, Floats], centres: Floats
) -> Points:
    """One score for each of the first features that suit it, and then the target's `centres`."""
    values, scores = centres[codes[data.class_node]], {}
    suited = [node for node in ranked if data.variables[node].cuts or data.sizes[node] <= _MOST_CATEGORIES]
    for node in suited[:_MOST_FEATURES]:
        if data.variables[node].cuts:
            scores[node] = state_scores(data, node)[:, :1]
        else:
            own = shares[data.variables[node].name]
            scores[node] = _category_scores(codes[node], values, data.row_weights, own)[:, np.newaxis]
    return Points.of(data, scores | {data.class_node: centres[:, np.newaxis]})


def _category_scores(codes: Codes, values: Floats, weights: Floats, shares: Floats) -> Floats:
    """The states on a line, by the target's mean in each. Half of it goes by rank, to keep them apart."""
    totals, sums = (np.bincount(codes + 1, each, len(shares) + 1)[1:] for each in (weights, weights * values))
    means = sums / (totals + _PRIOR_ROWS)
    order, by_rank = np.argsort(means, kind="stable"), np.empty(len(shares))
    by_rank[order] = ndtri(shares[order].cumsum() - shares[order] / 2)
    return standardised(standardised(by_rank, shares) + standardised(means, shares), shares)


def fit_density(points: Points, rows: Ints, rng: np.random.Generator) -> Density:
    """From some of these rows, which are in random order."""
    prior = np.zeros(points.width), _PRIOR_VARIANCE * np.eye(points.width)
    mixture = fit_mixture(points.take(rows[:_MOST_ROWS]), *prior, _MOST_CLUSTERS, rng)
    # A cluster that sits on one state of a feature would have a density there far beyond its share of the
    # rows. So it is at least as wide as values that fill the step between two states evenly.
    steps = np.array([_usual_step(column) for column in points.values[rows[:_MOST_ROWS]].T])
    lacking = np.maximum(steps**2 / 12 - mixture.scales.diagonal(axis1=1, axis2=2), 0)
    scales = mixture.scales + lacking[:, np.newaxis] * np.eye(points.width)
    return replace(mixture, classes=(0,) * len(mixture.classes), scales=scales)


def _usual_step(scores: Floats) -> float:
    """The mean distance from a row's score to the nearest other one."""
    distinct, counts = np.unique_counts(scores)
    steps = np.diff(distinct)
    nearest = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
    return float(np.average(nearest, weights=counts)) if len(steps) else 0.0


def mean_density(densities: Sequence[Density]) -> Density:
    weights = np.concatenate([one.weights for one in densities]) / len(densities)
    means = np.concatenate([one.means for one in densities])
    scales = np.concatenate([one.scales for one in densities])
    return replace(densities[0], classes=(0,) * len(weights), weights=weights, means=means, scales=scales)
