"""The smooth members of the ensemble, which have what bins lack: effects that rise steadily and add up.

The linear one is Fisher's discriminant: a mean for each class and one covariance, shrunk as Ledoit and Wolf
(2004) do. The clustered one gives each class a mixture of its own, as in Hastie and Tibshirani's (1996)
mixture discriminant analysis. Both leave a gap out of their sums, and fill nothing in.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np
from scipy.special import ndtri

from bnserve.core.density import Density
from bnserve.core.kernels import Codes, Floats, Ints
from bnserve.inference.classify.densities import DensityScorer
from bnserve.learning.control import Control
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.learners.ensemble.bags import Bagging, evidence_of

_MOST_ROWS = 30_000
_MOST_RANKED = 300
_MOST_DIMENSIONS = 100
_MOST_INDICATORS = 12
_FEWEST_INDICATED = 3
# A number is clipped this many standard deviations from its mean.
_CLIP = 4.0
_LINEAR_FREEDOM = 1000.0
_CLUSTER_FREEDOM = 6.0
_MOST_CLUSTERS = 16
# In all the scale matrices together. The time to score a row grows with it.
_MOST_CELLS = 2**16
_K_MEANS_STEPS = 4
_EM_STEPS = 5
_LEAST_MEMBERSHIP = 0.02
_LEAST_VARIANCE = 3e-3


Ranked = Sequence[tuple[int, Floats]]


class DensityFitter:
    """Fits one kind of density on each bag, to judge it; and on all rows, if it is then wanted."""

    def __init__(
        self, bagging: Bagging, fit: Callable[[StateTable, Ranked, np.random.Generator], Density | None]
    ) -> None:
        self._bagging, self._fit = bagging, fit
        self._scores = cache(partial(state_scores, bagging.data))

    def on_bags(self, control: Control) -> list[Density]:
        """Empty if the table has no feature that suits it."""
        fitted = control.map(lambda bag: self._on(bag.states, bag.information, control), self._bagging.bags)
        return [one for one in fitted if one] if all(fitted) else []

    def on_all(self, control: Control) -> Density:
        density = self._on(self._bagging.data, self._bagging.information, control)
        assert density is not None
        return density

    def _on(self, data: StateTable, information: Floats, control: Control) -> Density | None:
        control.report(0.0)
        rng = control.rng(4)
        nodes = [data.features[rank] for rank in np.argsort(-information, kind="stable")]
        return self._fit(
            data.sample(_MOST_ROWS, rng), [(node, self._scores(node)) for node in nodes[:_MOST_RANKED]], rng
        )


def state_scores(data: StateTable, node: int) -> Floats:
    """`scores[state, dimension]`, each with mean 0 and variance 1: one for a number, or indicators."""
    variable = data.variables[node]
    counts = count_family(data, (node,))[: data.sizes[node]] + 1e-9
    if variable.cuts:
        bins = data.bins(node)
        scores = np.zeros((len(counts), 1 + variable.gap_state))
        scores[:bins, 0] = _number_scores(np.array(variable.cuts), counts[:bins] / counts[:bins].sum())
        scores[bins:, 1:] = 1.0
    else:
        # The commonest state needs no indicator, and the rarest share its scores.
        states = np.argsort(-counts, kind="stable")[1 : 1 + _MOST_INDICATORS]
        scores = 1.0 * (np.arange(len(counts))[:, np.newaxis] == states[counts[states] >= _FEWEST_INDICATED])
    return standardised(scores, counts / counts.sum())


def _number_scores(cuts: Floats, shares: Floats) -> Floats:
    """Halfway between the bins' normal scores, which no outlier moves, and their values, which keep scale."""
    by_rank = ndtri((shares.cumsum() - shares / 2).clip(1e-6, 1 - 1e-6))
    if len(cuts) < 2:
        return np.asarray(by_rank)
    cuts = cuts / np.abs(cuts).max()
    edges = np.concatenate([[2 * cuts[0] - cuts[1]], cuts, [2 * cuts[-1] - cuts[-2]]])
    values = (edges[:-1] + edges[1:]) / 2
    for _ in range(3):
        values = standardised(values, shares).clip(-_CLIP, _CLIP)
    return standardised(by_rank + values, shares)


def standardised(scores: Floats, shares: Floats) -> Floats:
    centred = scores - shares @ scores
    return np.asarray(centred / np.maximum(np.sqrt(shares @ centred**2), 1e-12))


@dataclass(frozen=True, eq=False)
class Points:
    """Rows as `values[row, dimension]`, which are zero where `observed` is."""

    scores: dict[str, Floats]
    codes: Codes  # [feature, row], as prediction has them
    values: Floats
    observed: Floats
    weights: Floats

    @classmethod
    def of(cls, data: StateTable, scores: dict[int, Floats]) -> "Points":
        codes = evidence_of(data)[list(scores)]
        tables = [np.vstack([table, np.full(table.shape[1], np.nan)]) for table in scores.values()]
        values = np.hstack([table[own] for table, own in zip(tables, codes, strict=True)])
        named = {data.variables[node].name: table for node, table in scores.items()}
        return cls(named, codes, np.nan_to_num(values), 1.0 - np.isnan(values), data.row_weights)

    @cached_property
    def width(self) -> int:
        return int(self.values.shape[1])

    def take(self, rows: Ints, shares: Floats | float = 1.0) -> "Points":
        codes, weights = self.codes.take(rows, axis=1), self.weights[rows] * shares
        return Points(self.scores, codes, self.values.take(rows, 0), self.observed.take(rows, 0), weights)

    def mean(self, guess: Floats) -> Floats:
        """The guess counts as one row."""
        return np.asarray((self.weights @ self.values + guess) / (self.weights @ self.observed + 1))

    def scatter(self, means: Floats) -> tuple[Floats, Floats]:
        """For each pair of dimensions, the sum of products about the means, and the rows that have both."""
        residuals, pairs = self.values - means, np.full((self.width, self.width), self.weights.sum())
        if self.codes.min(initial=0) < 0:
            residuals *= self.observed
            pairs = (self.observed.T * self.weights) @ self.observed
        return (residuals.T * self.weights) @ residuals, pairs


def fit_linear(data: StateTable, ranked: Ranked, _: np.random.Generator) -> Density | None:
    """`ranked` has the features with their scores, the most informative first."""
    if not (scores := _leading(ranked, _MOST_DIMENSIONS)):
        return None
    return _discriminant(Points.of(data, scores), data)


def fit_clustered(data: StateTable, ranked: Ranked, rng: np.random.Generator) -> Density | None:
    classes, labels = int(data.sizes[data.class_node]), data.codes[data.class_node]
    numbers = [(node, own) for node, own in ranked if data.bins(node) > 3 and own.shape[1] == 1]
    if not (scores := _leading(numbers, min(_MOST_DIMENSIONS, int((_MOST_CELLS / classes) ** 0.5)))):
        return None
    points = Points.of(data, scores)
    linear = _discriminant(points, data)
    most = min(_MOST_CLUSTERS, _MOST_CELLS // (classes * points.width**2))
    mixtures = [
        fit_mixture(
            points.take(np.flatnonzero(labels == label)), linear.means[label], linear.scales[0], most, rng
        )
        for label in range(classes)
    ]
    return Density(
        points.scores,
        tuple(label for label, mixture in enumerate(mixtures) for _ in mixture.classes),
        np.concatenate([share * own.weights for share, own in zip(linear.weights, mixtures, strict=True)]),
        np.concatenate([mixture.means for mixture in mixtures]),
        np.concatenate([mixture.scales for mixture in mixtures]),
        _CLUSTER_FREEDOM,
    )


def _leading(ranked: Ranked, dimensions: int) -> dict[int, Floats]:
    ends = np.cumsum([scores.shape[1] for _, scores in ranked])
    return {
        node: own for (node, own), end in zip(ranked, ends, strict=True) if own.size and end <= dimensions
    }


def _discriminant(points: Points, data: StateTable) -> Density:
    classes, labels = int(data.sizes[data.class_node]), data.codes[data.class_node]
    centre = np.zeros(points.width)
    means = np.array([points.take(np.flatnonzero(labels == label)).mean(centre) for label in range(classes)])
    products, pairs = points.scatter(means[labels])
    covariance = products / np.maximum(pairs, 1)
    variances = np.maximum(covariance.diagonal(), _LEAST_VARIANCE)

    # The correlations shrink by the share of their squares that is sampling noise.
    squares = ((points.values - means[labels]) * points.observed) ** 2 / variances
    signal = covariance**2 / np.outer(variances, variances)
    noise = ((squares.T * points.weights) @ squares / np.maximum(pairs, 1) - signal) / np.maximum(pairs, 1)
    between = ~np.eye(points.width, dtype=np.bool_)
    shrinkage = np.clip(noise[between].sum() / max(signal[between].sum(), 1e-12), 0, 1)
    scale = (1 - shrinkage) * covariance + shrinkage * np.diag(variances)
    counts = np.bincount(labels, points.weights, classes) + 0.5
    scales = _positive_definite(scale[np.newaxis])
    return Density(
        points.scores, tuple(range(classes)), counts / counts.sum(), means, scales, _LINEAR_FREEDOM
    )


def fit_mixture(points: Points, mean: Floats, pooled: Floats, most: int, rng: np.random.Generator) -> Density:
    """One class's rows in clusters, by EM from k-means. Each cluster poses as a class of the result."""
    rows = len(points.weights)
    count = int(np.clip(min(rows, points.weights.sum()) // (4 * points.width + 20), 1, most))
    whole = _estimate(points, np.ones((rows, 1)), mean, pooled)
    if count == 1:
        return whole
    centres = points.values[rng.choice(rows, count, replace=False)]
    for _ in range(_K_MEANS_STEPS):
        nearest = (points.values @ centres.T - (centres**2).sum(axis=1) / 2).argmax(axis=1)
        memberships = np.eye(count)[nearest]
        centres = memberships.T @ points.values / np.maximum(memberships.sum(axis=0), 1)[:, np.newaxis]
    mixture = _estimate(points, memberships, mean, whole.scales[0])
    for _ in range(_EM_STEPS):
        ratios = DensityScorer(mixture, list(points.scores)).log_ratios(points.codes)
        mixture = _estimate(points, np.exp(ratios) * mixture.weights, mean, whole.scales[0])
    return mixture


def _estimate(points: Points, memberships: Floats, mean: Floats, scale: Floats) -> Density:
    """The components from `memberships[row, component]`, each shrunk to what they have in common."""
    means, sums = [], []
    for shares in np.ascontiguousarray(memberships.T):
        rows = np.flatnonzero(shares > _LEAST_MEMBERSHIP)
        own = points.take(rows, shares[rows])
        means.append(own.mean(mean))
        sums.append(own.scatter(means[-1]))
    products, pairs = np.array(sums).swapaxes(0, 1)
    strength = points.width + 2
    if len(means) > 1:
        scale = (products.sum(axis=0) + strength * scale) / (pairs.sum(axis=0) + strength)
    scales = _positive_definite((products + strength * scale) / (pairs + strength))
    counts = points.weights @ memberships + 1e-3
    components = tuple(range(len(means)))
    return Density(
        points.scores, components, counts / counts.sum(), np.array(means), scales, _CLUSTER_FREEDOM
    )


def _positive_definite(matrices: Floats) -> Floats:
    """Entries from different rows need not fit together. A negative eigenvalue measures their noise."""
    matrices = (matrices + matrices.mT) / 2
    lift = np.full(len(matrices), _LEAST_VARIANCE)
    try:
        np.linalg.cholesky(matrices)  # far quicker than finding that no eigenvalue is negative
    except np.linalg.LinAlgError:
        lift += 2 * np.maximum(-np.linalg.eigvalsh(matrices)[:, 0], 0)
    return np.asarray(matrices + lift[:, np.newaxis, np.newaxis] * np.eye(matrices.shape[-1]))
