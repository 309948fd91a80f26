"""From held-out predictions to scores with intervals, and the validation report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.model import Model
from bnserve.evaluation.hiding import known_levels
from bnserve.evaluation.likelihood import score_likelihoods
from bnserve.evaluation.metrics import brier_scores, log_losses, measure, score
from bnserve.evaluation.report.costs import action_metrics
from bnserve.evaluation.report.curves import FEWEST_ROWS, calibration_curve, decision_curve
from bnserve.evaluation.report.divisions import Division
from bnserve.evaluation.report.intervals import (
    NO_GAP,
    FoldGap,
    Sample,
    auc_influence,
    class_figures,
    overall_intervals,
    with_intervals,
)
from bnserve.evaluation.report.records import Baseline, Breakdown, Part, Threshold, ValidationReport
from bnserve.evaluation.results import HeldOut, Likelihoods, Scored, Scores
from bnserve.inference.classify.decisions import decide, rule_name, threshold_of

_MOST_CLASSES_WITH_INTERVALS = 50
_REACHED = ("sensitivity", "specificity", "precision")
_COMPARED = ("accuracy", "auc", "log_loss", "brier_score")


class Rival(NamedTuple):
    """A baseline's posteriors for the scored rows."""

    name: Literal["logistic_regression", "base_rate"]
    posteriors: Floats
    note: str = ""


@dataclass(frozen=True)
class Setting:
    """What a report is about, besides the rows. With no `event` given, it is the model's, or the rarest."""

    model: Model
    interval: float
    event: int | None = None
    training_rows: int | None = None
    weight: str | None = None
    group: str | None = None
    gap: FoldGap = NO_GAP

    def sample(self, rows: Scored) -> Sample:
        return Sample(rows, self.interval, self.gap)


def assemble(
    scored: Scored, setting: Setting, divisions: Sequence[Division] = (), rivals: Sequence[Rival] = ()
) -> tuple[Scores, ValidationReport]:
    model = setting.model
    if isinstance(scored, HeldOut):
        setting = replace(setting, event=_event(scored, setting))
    overall = part_of("all", scored, setting)
    report = ValidationReport(
        setting.interval,
        overall,
        setting.training_rows,
        model.features,
        setting.weight,
        setting.group,
        None if setting.group is None or scored.groups is None else len(np.unique(scored.groups)),
        breakdowns=tuple(_breakdown(scored, division, setting) for division in divisions),
    )
    if isinstance(scored, Likelihoods):
        return Scores({**score_likelihoods(scored).metrics, **overall.metrics}), report

    assert isinstance(scored, HeldOut)
    assert setting.event is not None
    event, classes = setting.event, model.target_variable.states
    scores = _with_intervals(score(scored, classes), scored, overall, event, setting.sample(scored))
    scores = replace(
        scores, metrics={**scores.metrics, **action_metrics(scored, model, setting.sample(scored))}
    )
    chances = {"model": scored.posteriors[:, event]}
    chances |= {rival.name: rival.posteriors[:, event] for rival in rivals if rival.name != "base_rate"}
    reached = {name: value for name, value in overall.metrics.items() if name.startswith(_REACHED)}
    return scores, replace(
        report,
        event=classes[event],
        breakdowns=(*report.breakdowns, *_by_share_known(scored, setting)),
        baselines=tuple(_baseline(scored, overall.metrics, rival, setting) for rival in rivals),
        decision_curve=decision_curve(chances, scored.truth == event, scored.row_weights),
        threshold=Threshold(threshold_of(model, event), rule_name(model), reached),
    )


def _event(held_out: HeldOut, setting: Setting) -> int:
    for chosen in (setting.event, setting.model.positive_class):
        if chosen is not None:
            return chosen
    sizes = np.bincount(held_out.truth, held_out.weights, held_out.posteriors.shape[1])
    if len(sizes) > 2:
        sizes = np.where(sizes > 0, sizes, np.inf)
    return int(np.flatnonzero(sizes == sizes.min())[-1])


def part_of(name: str, rows: Scored, setting: Setting, stand_in: str | None = None) -> Part:
    """Everything that is reported of any set of rows."""
    sample = setting.sample(rows)
    if isinstance(rows, Likelihoods):
        mean, interval = sample.mean(rows.logs), sample.of_mean(rows.logs)
        metrics = with_intervals({"log_likelihood": mean}, {"log_likelihood": interval})
        return Part(name, rows.size(), metrics, stand_in=stand_in)
    assert isinstance(rows, HeldOut)
    assert setting.event is not None
    overall, by_class = measure(rows)
    own = {metric: by_class[metric][setting.event] for metric in _REACHED}
    metrics = with_intervals(overall, overall_intervals(rows, overall, sample))
    metrics |= class_figures(rows, setting.event, own, sample)
    curve = calibration_curve(rows, setting.event, sample) if rows.size() >= FEWEST_ROWS else ()
    return Part(name, rows.size(), metrics, curve, stand_in)


def _breakdown(scored: Scored, division: Division, setting: Setting) -> Breakdown:
    parts = []
    for place in np.unique(division.parts).tolist():
        rows = scored.take(division.parts == place)
        name, stand_in = division.names[place], division.stand_ins[place]
        if rows.size() < FEWEST_ROWS:
            parts.append(Part(name, rows.size(), stand_in=stand_in))
        else:
            parts.append(part_of(name, rows, setting, stand_in))
    return Breakdown(division.by, division.column, tuple(parts))


def _by_share_known(held_out: HeldOut, setting: Setting) -> Iterator[Breakdown]:
    if held_out.partly_known is not None and len(held_out.partly_known.places):
        model = setting.model
        known = known_levels(sum(column.name in model.index for column in model.columns) - 1)
        levels = {
            level.replace("pct", "%"): replace(rows, choices=decide(rows.posteriors, model.costs))
            for level, rows in sorted(held_out.by_level().items(), key=lambda pair: known.get(pair[0], 0))
        }
        levels["all"] = held_out.take(held_out.partly_known.places)
        yield Breakdown("known", None, tuple(part_of(name, rows, setting) for name, rows in levels.items()))


def _with_intervals(scores: Scores, held_out: HeldOut, overall: Part, event: int, sample: Sample) -> Scores:
    per_class = dict(scores.per_class)
    for label, (name, metrics) in enumerate(scores.per_class.items()):
        if label == event or len(per_class) <= _MOST_CLASSES_WITH_INTERVALS:
            per_class[name] = class_figures(held_out, label, metrics, sample)
    of_event = (*_REACHED, "prevalence")
    added = {name: value for name, value in overall.metrics.items() if not name.startswith(of_event)}
    return Scores({**added, **scores.metrics}, per_class)


def _baseline(held_out: HeldOut, ours: Mapping[str, float], rival: Rival, setting: Setting) -> Baseline:
    theirs = replace(held_out, posteriors=rival.posteriors, choices=rival.posteriors.argmax(axis=1))
    metrics, sample = dict(part_of(rival.name, theirs, setting).metrics), setting.sample(held_out)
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
