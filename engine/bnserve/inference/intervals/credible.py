"""Credible intervals of a model's posteriors: normal in the log odds, around the answer.

The variance of the log odds has up to three parts:

- the noise of the counts behind the tables, which is all there is where the graph was given;
- where the rows chose the graph, the noise of that choice, and the effects that were too weak to be found;
- for a pooled class, how far the pool is from the one network whose noise is counted.

The factors of the last two were set so that intervals cover the truth on samples from known distributions.
`python -m benchmarks answers` measures the cover on others.
"""

from collections.abc import Collection
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtri

from bnserve.core.kernels import Codes, Floats, kernel, subkernel
from bnserve.errors import BnserveError, quote
from bnserve.inference.evidence import Columns, Evidence
from bnserve.inference.intervals.counting_noise import BlanketNoise, CountingNoise, training_rows
from bnserve.inference.mixture import Mixture

# The learners whose graph does not depend on the rows.
_GIVEN_GRAPHS = ("expert", "naive_bayes", "aode")
_CHOSEN_GRAPH = 1.5
# With fewer rows than this, a search misses most of the arcs.
_FEW_ROWS = 600
_DISAGREEMENT = 0.6
_LEAST_SHARE = 1e-300


def half_width(level: Any) -> float:
    """In standard deviations.

    Raises:
        BnserveError: The level is not a number between 0 and 1.
    """
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < float(level) < 1:
        raise BnserveError(f"`interval` must be a number between 0 and 1, such as 0.9, not {quote(level)}.")
    return _normal_quantile((1 + float(level)) / 2)


class Intervals:
    """Gives `bounds[row, state, low or high]`, each `width` standard deviations from the posterior.

    Raises:
        BnserveError: The model has no counts.
    """

    def __init__(self, mixture: Mixture) -> None:
        self._mixture, model = mixture, mixture.model
        self._members = [member for member in model.members if member.weight > 0]
        if not model.has_counts:
            raise BnserveError(_why_no_counts(model.learner))
        self._rows = training_rows(self._members[0].network)
        self._is_drawn = model.learner in _GIVEN_GRAPHS
        self._missed_of: dict[int, Floats] = {}

    def of_classes(self, codes: Codes, log_joint: Floats, posteriors: Floats, width: float) -> Floats:
        """For `codes[feature, row]`, given what the predictor has worked out for them."""
        mixture, node = self._mixture, self._mixture.class_node
        is_pooled = mixture.model.pooling is not None
        counted = _normalised(log_joint[0]) if is_pooled else posteriors
        variances = self._blanket_noise.variances(codes, counted)
        if np.isnan(variances).any():
            rows = np.flatnonzero(np.isnan(variances[:, 0]))
            variances[rows] = self._counted(self._noises, mixture.on_features(codes[:, rows]), node)
        # Variables that are no features are not read. They are taken to be known as often as the features.
        missed = self._missed(node) * ((len(mixture.sizes) - 1) / max(len(codes), 1)) ** 0.5
        return self._bounds(missed, codes, posteriors, counted, variances, width)

    def of_nodes(
        self, after: Mixture, settings: Collection[int], evidence: Evidence, targets: Columns,
        posteriors: Floats, width: float,
    ) -> Floats:  # fmt: skip
        """For the `posteriors[row, column]` that the mixture gives `after` these nodes were set."""
        noises = self._noises_of(after, settings) if settings else self._noises
        bounds = np.stack([posteriors, posteriors], axis=-1)
        for node in targets.nodes:
            rows, span = np.flatnonzero(evidence.codes[node] < 0), targets.span(node)
            if not len(rows):
                continue
            cases, own = evidence.take(rows), np.ascontiguousarray(posteriors[rows, span])
            counted = own
            if node == after.class_node and after.model.pooling is not None:
                found = after.marginals(cases, Columns.of(after.sizes, [node]))
                counted = np.ascontiguousarray(found.posteriors)
            variances = self._counted(noises, cases, node)
            missed, known = self._missed(node), cases.certain().codes
            bounds[rows, span] = self._bounds(missed, known, own, counted, variances, width)
        return bounds

    def _counted(self, noises: list[CountingNoise], evidence: Evidence, node: int) -> Floats:
        """The networks of a mixture have counted the same rows, so their noise does not average out."""
        weighed = zip(self._members, noises, strict=True)
        return np.asarray(sum(member.weight * noise.variances(evidence, node) for member, noise in weighed))

    def _bounds(
        self,
        missed: Floats,
        codes: Codes,
        posteriors: Floats,
        counted: Floats,
        variances: Floats,
        width: float,
    ) -> Floats:
        effect = self._mixture.model.design_effect
        scale = effect * (1.0 if self._is_drawn else _CHOSEN_GRAPH)
        return _bounds(np.ascontiguousarray(codes), posteriors, counted, variances, scale, missed, width)

    def _missed(self, node: int) -> Floats:
        """For each state, the variance of an effect on its log odds that is too weak to be found."""
        if node not in self._missed_of:
            mixture, rows = self._mixture, self._rows / self._mixture.model.design_effect
            nothing, column = Evidence.empty(len(mixture.sizes)), Columns.of(mixture.sizes, [node])
            prior = mixture.marginals(nothing, column).posteriors[0]
            cases = np.maximum(rows * prior * (1 - prior), 1.0)
            self._missed_of[node] = (not self._is_drawn) * (1 + _FEW_ROWS / rows) / cases
        return self._missed_of[node]

    @cached_property
    def _blanket_noise(self) -> BlanketNoise:
        return BlanketNoise(self._mixture.model, self._members)

    @cached_property
    def _noises(self) -> list[CountingNoise]:
        return self._noises_of(self._mixture, ())

    def _noises_of(self, mixture: Mixture, settings: Collection[int]) -> list[CountingNoise]:
        pairs = zip(self._members, mixture.mixed, strict=True)
        return [
            CountingNoise(mixture.model, member.network, solver, settings) for member, (_, solver) in pairs
        ]


def reweighed(bounds: Floats, before: Floats, after: Floats) -> Floats:
    """The bounds, with their log odds moved as far as those of the posteriors were."""
    before, after = before[..., np.newaxis], after[..., np.newaxis]
    held, rest = bounds * after * (1 - before), (1 - bounds) * (1 - after) * before
    return np.asarray(np.divide(held, held + rest, out=after + np.zeros_like(bounds), where=held + rest > 0))


def _why_no_counts(learner: str) -> str:
    start = "An interval needs the counts behind the model's tables"
    if learner == "imported":
        return (
            f"{start}, and a network file does not hold them. Refit the network on rows with the learner "
            "'expert', or import a learnt model from bnserve's JSON."
        )
    return (
        f"{start}, and this one was trained by an earlier bnserve, which did not keep them. Train it again."
    )


@lru_cache(maxsize=16)
def _normal_quantile(share: float) -> float:
    return float(ndtri(share))


@kernel
def _normalised(logs: Floats) -> Floats:
    shares = np.empty(logs.shape)
    for row in range(len(logs)):
        highest, total = -np.inf, 0.0
        for state in range(logs.shape[1]):
            highest = max(highest, logs[row, state])
        for state in range(logs.shape[1]):
            shares[row, state] = np.exp(logs[row, state] - highest)
            total += shares[row, state]
        for state in range(logs.shape[1]):
            shares[row, state] /= total
    return shares


@kernel
def _bounds(
    codes: Codes,
    posteriors: Floats,
    counted: Floats,  # the posteriors of the networks whose `variances` these are
    variances: Floats,
    scale: float,
    missed: Floats,
    width: float,
) -> Floats:
    rows, states = posteriors.shape
    bounds, known = np.empty((rows, states, 2)), np.zeros(rows, np.int32)
    for node in range(len(codes)):
        for row in range(rows):
            known[row] += codes[node, row] >= 0
    for row in range(rows):
        for state in range(states):
            share, rest = posteriors[row, state], _rest(posteriors, row, state)
            # Most findings have no effect to be missed, so this part grows more slowly than their number.
            variance = scale * max(variances[row, state], 0.0) + np.sqrt(known[row]) * missed[state]
            if counted[row, state] != share:
                odds = max(counted[row, state], _LEAST_SHARE) / _rest(counted, row, state)
                variance += _DISAGREEMENT * (np.log(max(share, _LEAST_SHARE) / rest) - np.log(odds)) ** 2
            factor = np.exp(min(width * np.sqrt(variance), 300.0))
            bounds[row, state, 0] = min(share / (share + rest * factor), share)
            bounds[row, state, 1] = max(share / (share + rest / factor), share)
    return bounds


@subkernel
def _rest(posteriors: Floats, row: int, state: int) -> float:
    """One less the posterior. Near one, that would be a rounding error, so the others are added up."""
    if posteriors[row, state] <= 0.5:
        return float(1 - posteriors[row, state])
    total = _LEAST_SHARE
    for other in range(posteriors.shape[1]):
        total += posteriors[row, other] * (other != state)
    return total
