"""From each member's log P(class, evidence) to the model's class posterior."""

import numpy as np

from bnserve.core.kernels import Floats, kernel
from bnserve.core.model import Model, Pooling


def pool(log_joint: Floats, weights: Floats, pooling: Pooling | None, posteriors: Floats) -> bool:
    """Fill in `posteriors[row, class]` from `log_joint[member, row, class]`; false if a row is impossible."""
    if log_joint.shape != (len(weights), *posteriors.shape):
        raise AssertionError("The scores do not fit the model.")
    if pooling is not None:
        log_joint, weights = _pooled_logits(pooling, log_joint)[np.newaxis], np.ones(1)
    return _mix(np.ascontiguousarray(log_joint), weights, posteriors)


def log_class_posteriors(model: Model, log_joint: Floats) -> Floats:
    """The logs of what `pool` gives, as `[row, class]`, but free of underflow."""
    with np.errstate(invalid="ignore"):
        if model.pooling is None:
            weights = np.log([member.weight for member in model.members])
            logits = log_sum(log_joint + weights[:, np.newaxis, np.newaxis], axis=0)
        else:
            logits = _pooled_logits(model.pooling, log_joint)
        return logits - log_sum(logits, axis=1)[:, np.newaxis]


def log_sum(logs: Floats, axis: int) -> Floats:
    return np.asarray(np.logaddexp.reduce(logs, axis=axis))


def _pooled_logits(pooling: Pooling, log_joint: Floats) -> Floats:
    """The log class posteriors as `[row, class]`, up to a constant for each row."""
    return np.asarray(np.einsum("m,mrc->rc", pooling.exponents, log_joint) + pooling.bias)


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
