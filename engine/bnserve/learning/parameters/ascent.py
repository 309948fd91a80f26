"""Two ways to climb a likelihood: EM, and gradient ascent (Binder et al. 1997)."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from bnserve.core.kernels import Floats
from bnserve.learning.control import Control
from bnserve.learning.parameters.likelihood import Likelihood

# Keeps every probability positive, wherever a line search may try.
_LOWEST_LOGIT = -300.0


class Climb(NamedTuple):
    """`curve` is the objective per row, at the start and after each step."""

    chances: Floats
    curve: list[float]
    converged: bool


def expectation_maximisation(
    likelihood: Likelihood, chances: Floats, max_steps: int, tolerance: float, control: Control
) -> Climb:
    curve: list[float] = []
    while True:
        done = len(curve) / (max_steps + 1)
        objective, counts = likelihood.evaluate(chances, control.part(done, done))
        curve.append(objective / likelihood.rows)
        converged = _has_converged(curve, tolerance)
        if converged or len(curve) > max_steps or (len(curve) > 1 and control.out_of_time()):
            return Climb(chances, curve, converged)
        chances = likelihood.cells.normalised(counts)


def gradient_ascent(
    likelihood: Likelihood, chances: Floats, max_steps: int, tolerance: float, control: Control
) -> Climb:
    """L-BFGS on the logits of each table's rows."""
    objective, counts = likelihood.evaluate(chances, control)
    curve, logits = [objective / likelihood.rows], np.log(chances)
    # A logit's curvature is about its count. Scaled by that, rare contexts move as fast as common ones.
    scale = 1 / np.sqrt(counts + 1)

    def loss(move: Floats) -> tuple[float, Floats]:
        done = len(curve) / (max_steps + 1)
        value, slope = objective_and_gradient(likelihood, logits + move * scale, control.part(done, done))
        return -value, -slope * scale

    def after_step(intermediate_result: Any) -> None:
        curve.append(-float(intermediate_result.fun) / likelihood.rows)
        if _has_converged(curve, tolerance) or control.out_of_time():
            raise StopIteration

    limits = {"maxiter": max_steps, "maxfun": 3 * max_steps + 20, "ftol": 0, "gtol": 1e-8}
    found = minimize(
        loss, np.zeros_like(logits), jac=True, method="L-BFGS-B", callback=after_step, options=limits
    )
    converged = _has_converged(curve, tolerance) or found.status in (0, 2)
    return Climb(_softmax(likelihood, logits + found.x * scale), curve, converged)


def objective_and_gradient(likelihood: Likelihood, logits: Floats, control: Control) -> tuple[float, Floats]:
    chances = _softmax(likelihood, logits)
    objective, counts = likelihood.evaluate(chances, control)
    return objective, counts - chances * likelihood.cells.totals(counts)


def _softmax(likelihood: Likelihood, logits: Floats) -> Floats:
    cells = likelihood.cells
    return cells.normalised(np.exp(np.maximum(logits - cells.totals(logits, np.maximum), _LOWEST_LOGIT)))


def _has_converged(curve: list[float], tolerance: float) -> bool:
    """A gain that is small but growing is the way out of a saddle, and no end."""
    if len(curve) < 3:
        return False
    gain = curve[-1] - curve[-2]
    return gain < tolerance and gain <= max(curve[-2] - curve[-3], 0)
