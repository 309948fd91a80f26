"""From each member's log P(class, evidence) to the model's class posterior: a mixture, or a product."""

import numpy as np

from bnserve.core.kernels import Codes, Floats, kernel
from bnserve.core.model import Model
from bnserve.inference.classify.densities import DensityScorer
from bnserve.inference.response.scorer import ResponseScorer

_ONE = np.ones(1)
_MANY_TERMS = 40  # `logaddexp` starts sooner, but takes a log for each term


class Pool:
    """Takes `log_joint[member, row, class]`, and the same rows' int16 `codes[feature, row]`."""

    def __init__(self, model: Model) -> None:
        self._weights, self._pooling = np.array([member.weight for member in model.members]), model.pooling
        self._response = ResponseScorer(model.response, model.shares) if model.response else None
        if (pooling := model.pooling) is not None:
            self._densities = [DensityScorer(density, model.features) for density in pooling.densities]
            self._blends = (
                np.array([pooling.information.get(name, 0.0) for name in model.features]),
                np.array([blend.known for blend in pooling.blends]),
                np.array([blend.exponents for blend in pooling.blends]).T.copy(),
                np.array([blend.bias for blend in pooling.blends]),
            )

    def fill(self, log_joint: Floats, codes: Codes, posteriors: Floats) -> bool:
        """Fill in `posteriors[row, class]`; false if a row is impossible."""
        if log_joint.shape != (len(self._weights), *posteriors.shape):
            raise AssertionError("The scores do not fit the model.")
        if self._response is not None:
            self._response.fill(codes, posteriors)
            return True
        if self._pooling is None:
            return _mix(np.ascontiguousarray(log_joint), self._weights, posteriors)
        return _mix(self._product(log_joint, codes)[np.newaxis], _ONE, posteriors)

    def log_posteriors(self, log_joint: Floats, codes: Codes) -> Floats:
        """The logs of what `fill` gives, free of underflow."""
        if self._response is not None:
            self._response.fill(codes, posteriors := np.empty(log_joint.shape[1:]))
            return np.log(posteriors)
        with np.errstate(invalid="ignore"):
            if self._pooling is None:
                logits = log_sum(log_joint + np.log(self._weights)[:, np.newaxis, np.newaxis], axis=0)
            else:
                logits = self._product(log_joint, codes)
            return logits - log_sum(logits, axis=1)[:, np.newaxis]

    def _product(self, log_joint: Floats, codes: Codes) -> Floats:
        """The log class posteriors as `[row, class]`, up to a constant for each row."""
        if codes.shape != (len(self._blends[0]), log_joint.shape[1]):
            raise AssertionError("The codes do not fit the scores.")
        codes = np.ascontiguousarray(codes)
        smooth = np.empty((len(self._densities), *log_joint.shape[1:]))
        for place, density in enumerate(self._densities):
            smooth[place] = density.log_ratios(codes)
        return _blend(np.ascontiguousarray(log_joint), smooth, codes, *self._blends)


def log_sum(logs: Floats, axis: int) -> Floats:
    if logs.shape[axis] < _MANY_TERMS:
        return np.asarray(np.logaddexp.reduce(logs, axis=axis))
    top = logs.max(axis=axis, keepdims=True)
    top[~np.isfinite(top)] = 0.0
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(logs - top).sum(axis=axis)) + top.squeeze(axis))


@kernel
def share_known(codes: Codes, information: Floats) -> Floats:
    """For each row, the share that it has of the information beyond the best single feature.

    It is 0 for one feature alone, however telling, as there is then nothing to combine; and 1 for all.
    """
    totals, bests = np.zeros(codes.shape[1]), np.zeros(codes.shape[1])
    whole = best = 0.0
    for feature, amount in enumerate(information):
        whole, best = whole + amount, max(best, amount)
        for row in range(len(totals)):
            known = amount * (codes[feature, row] >= 0)
            totals[row], bests[row] = totals[row] + known, max(bests[row], known)
    for row in range(len(totals)):
        totals[row] = (totals[row] - bests[row]) / (whole - best) if whole > best else 1.0 * (totals[row] > 0)
    return totals


@kernel
def _blend(
    log_joint: Floats,
    smooth: Floats,
    codes: Codes,
    information: Floats,
    knots: Floats,  # [blend] the share known at which each holds
    exponents: Floats,  # [member or density, blend]
    biases: Floats,  # [blend, class]
) -> Floats:
    """Each row takes the two blends on either side of its share known, by how near it is to each."""
    members, rows, classes = log_joint.shape
    logits, nearness = np.empty((rows, classes)), share_known(codes, information)
    lowers, uppers, alike = np.empty(rows, np.uint64), np.empty(rows, np.uint64), rows > 0
    for row in range(rows):
        upper = 0
        while upper < len(knots) - 1 and knots[upper] < nearness[row]:
            upper += 1
        lower = max(upper - 1, 0)
        near = (nearness[row] - knots[lower]) / (knots[upper] - knots[lower]) if upper else 0.0
        lowers[row], uppers[row], nearness[row] = lower, upper, near
        for label in range(classes):
            logits[row, label] = (1 - near) * biases[lower, label] + near * biases[upper, label]
        alike &= upper == uppers[0] and near == nearness[0]
    for source, own in enumerate(exponents):
        scores = log_joint[source] if source < members else smooth[source - members]
        if alike:  # As whole rows are. One long loop is several times as fast.
            exponent = (1 - nearness[0]) * own[lowers[0]] + nearness[0] * own[uppers[0]]
            for cell in range(rows * classes if exponent > 0 else 0):
                logits.flat[cell] += exponent * scores.flat[cell]
            continue
        for row in range(rows):
            exponent = (1 - nearness[row]) * own[lowers[row]] + nearness[row] * own[uppers[row]]
            if exponent > 0:
                for label in range(classes):
                    logits[row, label] += exponent * scores[row, label]
    return logits


@kernel
def _mix(log_joint: Floats, weights: Floats, posteriors: Floats) -> bool:
    members, rows, classes = log_joint.shape
    possible = True
    for row in range(rows):
        top = -np.inf
        for member in range(members):
            for label in range(classes):
                top = max(top, log_joint[member, row, label])
        total = 0.0
        for label in range(classes):
            mass = 0.0
            for member in range(members):
                mass += weights[member] * np.exp(log_joint[member, row, label] - top)
            posteriors[row, label] = mass
            total += mass
        for label in range(classes):
            posteriors[row, label] /= total
        possible &= total > 0
    return possible
