"""From held-out predictions to scores with intervals, and the validation report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bnserve.evaluation.hiding import known_levels
from bnserve.evaluation.kinds import kind_of
from bnserve.evaluation.likelihood import score_likelihoods
from bnserve.evaluation.report.curves import FEWEST_ROWS
from bnserve.evaluation.report.divisions import Division
from bnserve.evaluation.report.intervals import with_intervals
from bnserve.evaluation.report.records import Breakdown, Part, ValidationReport
from bnserve.evaluation.report.setting import Rival, Setting
from bnserve.evaluation.results import Likelihoods, Predicted, Scored, Scores


def assemble(
    scored: Scored, setting: Setting, divisions: Sequence[Division] = (), rivals: Sequence[Rival] = ()
) -> tuple[Scores, ValidationReport]:
    model, kind = setting.model, kind_of(setting.model)
    if isinstance(scored, Predicted):
        setting = kind.settled(scored, setting)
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
    assert isinstance(scored, Predicted)
    report = replace(report, breakdowns=(*report.breakdowns, *_by_share_known(scored, setting)))
    return kind.completed(report, scored, setting, rivals)


def part_of(name: str, rows: Scored, setting: Setting) -> Part:
    """Everything that is reported of any set of rows."""
    if not isinstance(rows, Likelihoods):
        return kind_of(setting.model).part(name, rows, setting)
    sample = setting.sample(rows)
    mean, interval = sample.mean(rows.logs), sample.of_mean(rows.logs)
    return Part(name, rows.size(), with_intervals({"log_likelihood": mean}, {"log_likelihood": interval}))


def _breakdown(scored: Scored, division: Division, setting: Setting) -> Breakdown:
    parts = []
    for place in np.unique(division.parts).tolist():
        rows, name = scored.take(division.parts == place), division.names[place]
        part = Part(name, rows.size()) if rows.size() < FEWEST_ROWS else part_of(name, rows, setting)
        parts.append(replace(part, stand_in=division.stand_ins[place]))
    return Breakdown(division.by, division.column, tuple(parts))


def _by_share_known(held_out: Predicted, setting: Setting) -> Iterator[Breakdown]:
    if held_out.partly_known is not None and len(held_out.partly_known.places):
        model = setting.model
        known = known_levels(sum(column.name in model.index for column in model.columns) - 1)
        in_order = sorted(held_out.by_level(model.costs).items(), key=lambda pair: known.get(pair[0], 0))
        levels = {level.replace("pct", "%"): rows for level, rows in in_order}
        levels["all"] = held_out.take(held_out.partly_known.places)
        yield Breakdown("known", None, tuple(part_of(name, rows, setting) for name, rows in levels.items()))
