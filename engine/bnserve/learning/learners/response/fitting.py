"""A response from a table. Each of five bags gives a surface and a density, which the rows it lacks judge.

No row's own fit says how wide an answer should be: the spread and the calibration are learnt from
locations that were fitted without the row.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bnserve.core.density import Density
from bnserve.core.kernels import Codes, Floats, Ints
from bnserve.core.response import NO_CUT, Response, Surface
from bnserve.inference.response.completions import Completer
from bnserve.inference.response.scorer import Parts, ResponseScorer
from bnserve.inference.response.surfaces import fill_location_ranks
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.learners.ensemble.bags import evidence_of
from bnserve.learning.learners.ensemble.densities import Points
from bnserve.learning.learners.response.additive import basis_of, fit_effects, summed, with_own_levels
from bnserve.learning.learners.response.bags import Split
from bnserve.learning.learners.response.boosting import LOCATION, SPREAD, Boosted, RankedRows, boost, log_loss
from bnserve.learning.learners.response.calibration import (
    UNCALIBRATED,
    calibrate,
    moved_thresholds,
    trial_rows,
)
from bnserve.learning.learners.response.joint import fit_density, mean_density, points_of
from bnserve.learning.learners.response.scales import NumberScale, scales_of

# The mean distance of a logistic variable from its location, in spreads.
_MEAN_DISTANCE = 2 * np.log(2)
_LEAST_SPREAD = 1e-3
_MOST_THRESHOLD_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class _Prepared:
    """`codes[variable, row]` and `shares` have the response's features, and then the target."""

    codes: Codes
    shares: dict[str, Floats]
    weights: Floats
    bases: list[Floats]
    is_number: list[bool]
    scale: NumberScale
    points: Points


@dataclass(frozen=True, eq=False)
class _Located:
    """A bag's fit, but for the spread."""

    bag: Split
    density: Density
    effects: Floats
    ranks: Floats
    sample: RankedRows
    boosted: Boosted


def fit_response(
    data: StateTable, bags: list[Split], shares: dict[str, Floats], control: Control
) -> Response:
    """`data` has the features that some bag uses, and then the target. `shares` are their states'."""
    table = _table_of(data, bags, shares)
    located = control.map(partial(_locate, table, control.part(0, 0)), bags)
    control.report(0.6)
    location = _held_out(bags, [one.boosted.location for one in located])
    start = float(np.mean([one.boosted.log_spread[0] for one in located]))
    spreads = control.map(partial(_spread, location, start, control.part(0.6, 0.6)), located)
    log_spread = _held_out(bags, [one.log_spread for one in spreads])
    control.report(0.8)

    *features, _ = shares
    some = bags[0].rows[:_MOST_THRESHOLD_ROWS]
    fits = location[some], log_spread[some], table.codes[-1, some], table.weights[some]
    thresholds = moved_thresholds(table.scale.thresholds, *fits)
    surfaces = tuple(
        Surface(one.effects, one.ranks, one.boosted.steps, spread.steps)
        for one, spread in zip(located, spreads, strict=True)
    )
    density = mean_density([one.density for one in located])
    response = Response(tuple(features), thresholds, surfaces, density, UNCALIBRATED)

    def held_out_answers(place: int) -> tuple[Ints, Parts]:
        alone = replace(response, surfaces=(surfaces[place],), density=located[place].density)
        rows, codes = trial_rows(table.codes[:-1], bags[place].held_out, control.rng(3, place))
        return rows, ResponseScorer(alone, shares).parts(codes)

    rows, answers = zip(*control.map(held_out_answers, range(len(bags))), strict=True)
    tried, parts = np.concatenate(rows), Parts(*map(np.concatenate, zip(*answers, strict=True)))
    cuts = data.variables[data.class_node].cuts or ()
    return replace(
        response, calibrations=calibrate(parts, table.codes[-1, tried], table.weights[tried], cuts)
    )


def _table_of(data: StateTable, bags: list[Split], shares: dict[str, Floats]) -> _Prepared:
    codes, weights, (*features, target) = evidence_of(data), data.row_weights, data.variables
    bases = [basis_of(data, node, shares[one.name]) for node, one in enumerate(features)]

    # The target's scale is that on which effects that add up, with one spread, predict its bins best.
    scales, rows, used = scales_of(target.cuts or (), shares[target.name]), bags[0].rows, bags[0].features
    own, bins = codes[used][:, rows], codes[-1, rows]
    values = np.column_stack([scale.centres[bins] for scale in scales])
    fits = summed(fit_effects([bases[place] for place in used], own, values, weights[rows]), own).T.copy()
    losses = [
        log_loss(
            scale.bounds(bins), fit, _log_spread(scale.centres[bins] - fit, weights[rows]), weights[rows]
        )
        for scale, fit in zip(scales, fits, strict=True)
    ]
    scale = scales[np.argmin(losses)]

    # The density is judged on every bag's held-out rows, so it takes no feature that only some bags chose.
    common = [place for place in used.tolist() if all(place in bag.features for bag in bags)]
    points = points_of(data, common, codes, shares, scale.centres)
    return _Prepared(codes, shares, weights, bases, [one.cuts is not None for one in features], scale, points)


def _locate(table: _Prepared, control: Control, bag: Split) -> _Located:
    rng, fitted = control.rng(1, bag.number), slice(bag.fitted)
    density = fit_density(table.points, bag.rows[fitted], rng)
    codes, weights = table.codes.take(bag.rows, axis=1), table.weights[bag.rows]
    if codes.min() < 0:
        # Drawn given the target, a gap keeps its tie to it. A mean, or a draw without it, would weaken that.
        codes = Completer(density, table.shares).once(codes)
    values = table.scale.centres[codes[-1]]
    effects = _effects(table, bag.features, codes[:, fitted], values[fitted], weights[fitted])
    ranks = [_ranks(own, is_number) for own, is_number in zip(effects, table.is_number, strict=True)]
    ranked = np.array([own[states] for own, states in zip(ranks, codes[:-1], strict=True)])
    sample = RankedRows(ranked, bag.features, table.scale.bounds(codes[-1]), weights, bag.fitted)
    location = summed(effects, codes[:-1])
    log_spread = _log_spread((values - location)[bag.fitted :], weights[bag.fitted :])
    boosted = boost(sample, LOCATION, location, log_spread, rng, control)
    return _Located(
        bag, density, np.concatenate(effects), np.concatenate(ranks, dtype=np.float64), sample, boosted
    )


def _effects(table: _Prepared, used: Ints, codes: Codes, values: Floats, weights: Floats) -> list[Floats]:
    effects = [np.zeros(len(basis)) for basis in table.bases]
    found = fit_effects([table.bases[place] for place in used], codes[used], values[:, np.newaxis], weights)
    for place, own in zip(used, found, strict=True):
        effects[place] = own[:, 0]
    for place in used:
        states, functions = table.bases[place].shape
        if not table.is_number[place] and states > functions + 1:
            residuals = values - summed(effects, codes[:-1])
            effects[place] = with_own_levels(effects[place], codes[place], residuals, weights)
    return effects


def _ranks(effects: Floats, is_number: bool) -> Codes:
    """A number's states are in their own order, and a category's in that of their effects."""
    order = np.arange(len(effects)) if is_number else effects.argsort(kind="stable").argsort()
    return (order * (NO_CUT + 1) // max(len(effects), NO_CUT + 1)).astype(np.uint8)


def _log_spread(residuals: Floats, weights: Floats) -> float:
    return float(np.log(np.average(abs(residuals), weights=weights) / _MEAN_DISTANCE + _LEAST_SPREAD))


def _spread(location: Floats, log_spread: float, control: Control, located: _Located) -> Boosted:
    """`location` is each row's by the bag that lacks it."""
    own, sample = location[located.bag.rows], located.sample
    ranks = np.vstack([sample.ranks, np.empty(len(own), np.uint8)])
    fill_location_ranks(own, ranks[-1])
    sample = replace(sample, ranks=ranks, features=np.append(sample.features, len(ranks) - 1))
    return boost(sample, SPREAD, own, log_spread, control.rng(2, located.bag.number), control)


def _held_out(bags: list[Split], by_bag: list[Floats]) -> Floats:
    """Each row's value by the bag that lacks it, from each bag's values in its own order."""
    values = np.empty(len(bags[0].rows))
    for bag, own in zip(bags, by_bag, strict=True):
        values[bag.held_out] = own[bag.fitted :]
    return values
