"""What a report says of a class: its metrics, calibration, decision curve, threshold and baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.evaluation.metrics import brier_scores, log_losses, measure, score
from bnserve.evaluation.report.costs import action_metrics
from bnserve.evaluation.report.curves import FEWEST_ROWS, calibration_curve, decision_curve
from bnserve.evaluation.report.intervals import (
    Sample,
    auc_influence,
    class_figures,
    overall_intervals,
    with_intervals,
)
from bnserve.evaluation.report.records import Baseline, Part, Threshold, ValidationReport
from bnserve.evaluation.report.setting import Rival, Setting
from bnserve.evaluation.results import HeldOut, Scores
from bnserve.inference.classify.decisions import rule_name, threshold_of

_MOST_CLASSES_WITH_INTERVALS = 50
_REACHED = ("sensitivity", "specificity", "precision")
_COMPARED = ("accuracy", "auc", "log_loss", "brier_score")


def with_event(held_out: HeldOut, setting: Setting) -> Setting:
    for chosen in (setting.event, setting.model.positive_class):
        if chosen is not None:
            return replace(setting, event=chosen)
    sizes = np.bincount(held_out.truth, held_out.weights, held_out.posteriors.shape[1])
    if len(sizes) > 2:
        sizes = np.where(sizes > 0, sizes, np.inf)
    return replace(setting, event=int(np.flatnonzero(sizes == sizes.min())[-1]))


def part(name: str, rows: HeldOut, setting: Setting) -> Part:
    assert setting.event is not None
    sample = setting.sample(rows)
    overall, by_class = measure(rows)
    own = {metric: by_class[metric][setting.event] for metric in _REACHED}
    metrics = with_intervals(overall, overall_intervals(rows, overall, sample))
    metrics |= class_figures(rows, setting.event, own, sample)
    curve = calibration_curve(rows, setting.event, sample) if rows.size() >= FEWEST_ROWS else ()
    return Part(name, rows.size(), metrics, curve)


def completed(
    report: ValidationReport, scored: HeldOut, setting: Setting, rivals: Sequence[Rival]
) -> tuple[Scores, ValidationReport]:
    assert setting.event is not None
    model, overall = setting.model, report.overall
    event, classes = setting.event, model.target_variable.states
    scores = _with_intervals(score(scored, classes), scored, overall, event, setting.sample(scored))
    scores = replace(
        scores, metrics={**scores.metrics, **action_metrics(scored, model, setting.sample(scored))}
    )
    chances = {"model": scored.posteriors[:, event]}
    chances |= {rival.name: rival.answers[:, event] for rival in rivals if rival.name != "base_rate"}
    reached = {name: value for name, value in overall.metrics.items() if name.startswith(_REACHED)}
    return scores, replace(
        report,
        event=classes[event],
        baselines=tuple(_baseline(scored, overall.metrics, rival, setting) for rival in rivals),
        decision_curve=decision_curve(chances, scored.truth == event, scored.row_weights),
        threshold=Threshold(threshold_of(model, event), rule_name(model), reached),
    )


def _with_intervals(scores: Scores, held_out: HeldOut, overall: Part, event: int, sample: Sample) -> Scores:
    per_class = dict(scores.per_class)
    for label, (name, metrics) in enumerate(scores.per_class.items()):
        if label == event or len(per_class) <= _MOST_CLASSES_WITH_INTERVALS:
            per_class[name] = class_figures(held_out, label, metrics, sample)
    of_event = (*_REACHED, "prevalence")
    added = {name: value for name, value in overall.metrics.items() if not name.startswith(of_event)}
    return Scores({**added, **scores.metrics}, per_class)


def _baseline(held_out: HeldOut, ours: Mapping[str, float], rival: Rival, setting: Setting) -> Baseline:
    theirs = held_out.with_answers(rival.answers)
    metrics, sample = dict(part(rival.name, theirs, setting).metrics), setting.sample(held_out)
    # A threshold belongs to one model's probabilities, so predicted classes compare only without one.
    compared: tuple[str, ...] = _COMPARED if setting.model.costs is None else _COMPARED[1:]
    influences = {
        name: own - other
        for name, own, other in zip(_COMPARED, _merits(held_out), _merits(theirs), strict=True)
    }
    if rival.name == "base_rate":  # It ranks nothing, though it differs a little from fold to fold.
        metrics = {name: value for name, value in metrics.items() if not name.startswith("auc")}
        metrics |= {"auc": 0.5} if "auc" in ours else {}
        influences["auc"] = auc_influence(held_out)
    else:
        compared = (*compared, "calibration_slope", "calibration_in_the_large")
    gains = {
        name: (ours[name] - metrics[name]) * (1 if name in ("accuracy", "auc") else -1)
        for name in influences
        if name in compared and name in ours
    }
    intervals = {name: sample.around(gain, influences[name]) for name, gain in gains.items()}
    shown = {name: value for name, value in metrics.items() if name.startswith(compared)}
    return Baseline(rival.name, shown, with_intervals(gains, intervals), rival.note)


def _merits(held_out: HeldOut) -> list[Floats]:
    """Each row's part in the compared metrics, with more always better."""
    truth, posteriors = held_out.truth, held_out.posteriors
    hits = (held_out.choices == truth).astype(np.float64)
    return [hits, auc_influence(held_out), -log_losses(truth, posteriors), -brier_scores(truth, posteriors)]
