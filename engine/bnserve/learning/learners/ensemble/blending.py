"""How much each source of the ensemble counts: on whole rows, and on rows with cells hidden.

This is stacking (Wolpert 1992) of a logarithmic pool. Each source gives `scores[class, row]`, the logs of
P(class | evidence) / P(class) for rows that it was not fitted on. Its exponent, and a bias for each class,
minimise the log loss, with a pull towards a usual value that decides on small tables.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import minimize

from bnserve.core.kernels import UNOBSERVED, Codes, Flags, Floats
from bnserve.inference.classify.pooling import share_known
from bnserve.learning.learners.ensemble.bags import Bagging, Scorer, evidence_of
from bnserve.learning.learners.ensemble.correctors import Corrector, corrections
from bnserve.learning.parameters.counted import state_shares
from bnserve.learning.parameters.left_out import Singles, posteriors_of

BACKBONE, MEMBERS, LINEAR, CLUSTERED, CORRECTORS = range(5)
# The shares known at which the exponents are fitted. Between them they are interpolated.
KNOTS = np.array([0.0, 0.15, 0.5, 1.0])
# `[knot, source]`. One feature alone gets the backbone's answer, as the other networks may lack it.
_USUAL = np.array(
    [
        [0.8, 0.0, 0.2, 0.0, 0.0],
        [0.5, 0.3, 0.2, 0.1, 0.3],
        [0.2, 0.5, 0.2, 0.1, 0.6],
        [0.05, 0.5, 0.2, 0.2, 1.0],
    ]
)
_HIGHEST = np.array([[1.25, 0, 1, 0, 0], [2, 2, 2, 2, 1], [2, 2, 2, 2, 1], [2, 2, 2, 2, 1]])
# In nats, for a squared difference of one: from the usual proportions, the usual scale, and no bias.
_PULL = 25.0
_SCALE_PULL = 3.0
_BIAS_PULL = 2.0
_MOST_SCORES = 60_000
_MOST_PROBES = 4_000
_PROBES_A_ROW = 4


@dataclass(frozen=True, eq=False)
class Sources:
    """Each source as it was fitted on each bag."""

    backbone: Sequence[Scorer]
    members: Sequence[Scorer]
    densities: Sequence[Sequence[Scorer]]


@dataclass(frozen=True, eq=False)
class _Judged:
    """Held-out rows: `scores[source, class, row]`, the logits to which they add, classes and weights."""

    scores: Floats
    offset: Floats
    labels: Codes
    weights: Floats

    @cached_property
    def is_true(self) -> Flags:
        return np.asarray(np.arange(self.scores.shape[1])[:, np.newaxis] == self.labels)


def blend_whole_rows(bagging: Bagging, sources: Sources, left_out: Singles) -> tuple[Floats, Floats, Floats]:
    """`exponents[source]`, `bias[class]`, and the scored rows' `posteriors[row, class]` under those.

    The members are judged together, by `left_out[bag, class, row]`: each row is taken out of their counts.
    """
    scored = bagging.scored
    codes, labels = evidence_of(scored), scored.codes[scored.class_node]
    backbone, *densities = (
        bagging.held_out(each, codes, bagging.absent_from) for each in (sources.backbone, *sources.densities)
    )
    scores = np.array([backbone, left_out.mean(axis=0), *densities])
    prior = np.log(state_shares(bagging.data, scored.class_node))[:, np.newaxis]

    rows = np.flatnonzero(bagging.absent_from < len(left_out))[: _MOST_SCORES // len(prior)]
    judged = _Judged(scores.take(rows, axis=2), prior, labels[rows], scored.row_weights[rows])
    flattery = _flattery(judged, left_out[bagging.absent_from[rows], :, rows].T)
    scores[MEMBERS, labels, np.arange(len(labels))] -= flattery

    judged, everywhere = replace(judged, scores=scores.take(rows, axis=2)), np.ones((1, len(rows)))
    usual, highest = _USUAL[-1:, :CORRECTORS], _HIGHEST[-1:, :CORRECTORS]
    (exponents,), (bias,) = _fit(judged, everywhere, everywhere, usual, highest)
    posteriors = posteriors_of(prior + _logits(scores, exponents, bias))
    return np.append(exponents, 1.0), bias, np.ascontiguousarray(posteriors.T)


def _flattery(judged: _Judged, out_of_bag: Singles) -> float:
    """How much more the members give a row's true class for its say in their features, cuts and parents.

    Leaving the row out of the counts does not undo that. The members whose bag lacks the row are free of it,
    so it is the difference from those, averaged by how much each row's loss would change.
    """
    usual = posteriors_of(judged.offset + np.tensordot(_USUAL[-1, :CORRECTORS], judged.scores, 1))
    residuals = (judged.is_true - usual) * judged.weights
    gained = (residuals * (judged.scores[MEMBERS] - out_of_bag)).sum()
    return max(float(gained / (residuals[judged.is_true].sum() + 1e-9)), 0.0)


def blend_partial_rows(
    bagging: Bagging,
    sources: Sources,
    correctors: Sequence[Corrector],
    exponents: Floats,
    bias: Floats,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """`exponents[knot, source]` and `bias[knot, class]`, of which the last knot's are those given."""
    scored, features = bagging.scored, bagging.data.features
    usable = np.flatnonzero(bagging.absent_from < len(sources.members))
    # A row of weight n is drawn as often as n rows would be, each time with other cells hidden.
    ends = scored.row_weights[usable].cumsum()
    probes = int(min(_MOST_PROBES, _PROBES_A_ROW * max(ends[-1], len(usable))))
    rows = usable[ends.searchsorted((np.arange(probes) + 0.5) * ends[-1] / probes)]
    codes = evidence_of(scored.take(rows))
    codes[features] = _hide_cells(codes[features], bagging.information, rng)
    every = (sources.backbone, sources.members, *sources.densities)
    scores = np.array(
        [
            *(bagging.held_out(each, codes, bagging.absent_from[rows]) for each in every),
            corrections(scored, correctors, codes),
        ]
    )

    known = share_known(codes[features], bagging.information)
    nearness = np.array([np.interp(known, KNOTS, knot) for knot in np.eye(len(KNOTS))])
    prior = np.log(state_shares(bagging.data, scored.class_node))[:, np.newaxis]
    offset = prior + nearness[-1] * _logits(scores, exponents, bias)
    judged = _Judged(scores, offset, scored.codes[scored.class_node][rows], np.ones(len(rows)))
    # With nothing known the answer is the prior, so the first knot has no bias.
    partial, biases = _fit(judged, nearness[:-1], nearness[1:-1], _USUAL[:-1], _HIGHEST[:-1])
    return np.vstack([partial, exponents]), np.vstack([np.zeros_like(bias), biases, bias])


def _logits(scores: Floats, exponents: Floats, bias: Floats) -> Floats:
    return np.asarray(np.einsum("s,scr->cr", exponents, scores) + bias[:, np.newaxis])


def _hide_cells(codes: Codes, information: Floats, rng: np.random.Generator) -> Codes:
    """Each row keeps its own share of its cells, most often small, and one telling cell at least."""
    features, rows = codes.shape
    if not features:
        return codes
    kept = rng.random(codes.shape, np.float32) < np.maximum(1.15 * rng.random(rows) - 0.15, 0) ** 1.5
    chances = np.sqrt(information)
    kept[rng.choice(features, rows, p=chances / chances.sum()), np.arange(rows)] = True
    return np.where(kept, codes, UNOBSERVED).astype(np.int16)


def _fit(
    judged: _Judged, nearness: Floats, bias_nearness: Floats, usual: Floats, highest: Floats
) -> tuple[Floats, Floats]:
    """A row's exponents are those of the knots, by `nearness[knot, row]`; and likewise its bias."""
    scores = judged.scores - judged.scores.mean(axis=1, keepdims=True)
    sources, classes, _ = scores.shape
    # A source that says nothing keeps no exponent.
    highest = highest * scores.any(axis=(1, 2))
    usual = np.minimum(usual, highest)
    start = np.concatenate([usual.ravel(), np.zeros(len(bias_nearness) * classes)])
    pulls = block_diag(*map(_pulls, usual), _BIAS_PULL * np.eye(len(start) - usual.size))

    def parts_of(values: Floats) -> tuple[Floats, Floats]:
        return values[: usual.size].reshape(-1, sources), values[usual.size :].reshape(-1, classes)

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        exponents, biases = parts_of(values)
        logits = (
            judged.offset + np.einsum("sr,scr->cr", exponents.T @ nearness, scores) + biases.T @ bias_nearness
        )
        posteriors = posteriors_of(logits)
        residuals = (posteriors - judged.is_true) * judged.weights
        by_exponent, by_bias = (
            nearness @ np.einsum("scr,cr->rs", scores, residuals),
            bias_nearness @ residuals.T,
        )
        pulled = pulls @ (values - start)
        loss = pulled @ (values - start) - judged.weights @ np.log((posteriors * judged.is_true).sum(axis=0))
        return float(loss), np.concatenate([by_exponent, by_bias], axis=None) + 2 * pulled

    bounds = [(0, most) for most in highest.ravel()] + [(None, None)] * (len(start) - usual.size)
    settings = {"maxiter": 40, "ftol": 1e-5}
    return parts_of(minimize(loss_and_gradient, start, jac=True, bounds=bounds, options=settings).x)


def _pulls(usual: Floats) -> Floats:
    """A penalty on the distance from these exponents. A few rows can tell a scale, but no proportions."""
    along = np.outer(usual, usual) / (usual @ usual + 1e-12)
    return np.asarray(_SCALE_PULL * along + _PULL * (np.eye(len(usual)) - along))
