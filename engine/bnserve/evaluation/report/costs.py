"""What a model's costs come to on held-out rows, and how often it takes an action in place of a class."""

import numpy as np

from bnserve.core.model import Model
from bnserve.evaluation.report.intervals import Sample, with_intervals
from bnserve.evaluation.results import HeldOut
from bnserve.inference.classify.decisions import decide_with_actions


def action_metrics(held_out: HeldOut, model: Model, sample: Sample) -> dict[str, float]:
    """None for a model without actions. `accuracy_classified` is on the rows that were given a class."""
    if model.costs is None or not model.actions:
        return {}
    decisions = decide_with_actions(held_out.posteriors, model.costs, model.actions)
    paid = np.column_stack([model.costs, *model.actions.values()])[held_out.truth, decisions]
    acted, is_right = decisions >= len(model.labels), decisions == held_out.truth
    metrics = {"mean_cost": sample.mean(paid), "action_share": sample.mean(acted)}
    if classified := sample.mean(~acted):
        metrics["accuracy_classified"] = sample.mean(is_right) / classified
    intervals = {
        "mean_cost": sample.of_mean(paid),
        "action_share": sample.of_ratio(acted, np.ones(len(acted))),
        "accuracy_classified": sample.of_ratio(is_right, ~acted),
    }
    return with_intervals(metrics, intervals)
