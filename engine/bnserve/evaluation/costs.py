"""What a model's costs come to on held-out rows, and how often it takes an action in place of a class."""

import numpy as np

from bnserve.core.model import Model
from bnserve.evaluation.results import HeldOut
from bnserve.inference.classify.decisions import decide_with_actions


def action_metrics(held_out: HeldOut, model: Model) -> dict[str, float]:
    """None for a model without actions. `accuracy_classified` is on the rows that were given a class."""
    if model.costs is None or not model.actions:
        return {}
    weights, decisions = (
        held_out.row_weights,
        decide_with_actions(held_out.posteriors, model.costs, model.actions),
    )
    paid = np.column_stack([model.costs, *model.actions.values()])[held_out.truth, decisions]
    acted = decisions >= len(model.labels)
    metrics = {
        "mean_cost": np.average(paid, weights=weights),
        "action_share": np.average(acted, weights=weights),
    }
    if weights[~acted].any():
        metrics["accuracy_classified"] = np.average(decisions == held_out.truth, weights=weights * ~acted)
    return {name: float(value) for name, value in metrics.items()}
