"""A tally of rows against a model's reference: what has moved, how, and what accuracy or error to expect."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

import numpy as np

from bnserve.core.kernels import Codes, Flags, Floats, Ints
from bnserve.core.model import Model
from bnserve.core.network import Variable
from bnserve.core.notices import Notice, distinct, in_words
from bnserve.core.reference import ABOVE, BELOW, CONFIDENCE_EDGES, EMPTY, GROUPS, NEW, PAIR_GROUPS
from bnserve.data.encoding.encoder import Data, Encoder
from bnserve.errors import BnserveError, quote_all
from bnserve.inference.classify.decisions import decide
from bnserve.inference.mixture import Mixture
from bnserve.inference.prediction import Predictor
from bnserve.inference.questions.cases import CaseReader
from bnserve.inference.questions.queries import query
from bnserve.monitoring.baseline import OTHER, ranges_of, reference_of_tables
from bnserve.monitoring.tally import Tallier, Tally
from bnserve.monitoring.two_samples import distances, p_values, shares

# The chance of any false alarm in one report, and the least change that is worth one.
LEVEL = 0.01
LEAST_DISTANCE = 0.1

# Training rows are seldom quite independent, and every report leans on the same ones. So they count half.
_TRUST = 0.5
# A bin of confidence is corrected by half of its held-out error once it has so many rows.
_ROWS_TO_CORRECT = 30
# With no held-out rows: the mean absolute error of a normal distribution, over the width of its middle 90%.
_NORMAL_ERROR_A_WIDTH = 0.2425
_MOST_PREDICTED_ROWS = 50_000
_SLOT_NAMES = {BELOW: "(far below)", ABOVE: "(far above)", NEW: "(unseen)", EMPTY: "(gap)"}
_NO_REFERENCE = (
    "The model holds no counts of its training rows, so the rows are compared with its own tables. Only a "
    "large change shows, and none in gaps or relations. A model that is trained now has those counts."
)
_AT_FACE_VALUE = (
    "The expected {0} takes each value as it stands. If a column no longer means what it did, the true "
    "{0} may be far {1}."
)

Change = Literal["none", "higher", "lower", "shares", "gaps", "unseen", "out_of_range", "relation"]


@dataclass(frozen=True)
class Shares:
    """How rows divide among some `labels`: `before` in training, where that is known, and `after`."""

    labels: Sequence[str]
    before: Sequence[float] | None
    after: Sequence[float]


@dataclass(frozen=True)
class FeatureDrift:
    """`distance` and `p_value` are of the feature alone. `gaps`, `unseen` and `out_of_range` are shares."""

    drifted: bool
    change: Change
    summary: str
    distance: float
    p_value: float
    gaps: float
    unseen: float
    out_of_range: float
    shares: Shares


@dataclass(frozen=True)
class RelationDrift:
    """`before` and `after` are shares of rows, by the `labels` of the first feature and then the second."""

    features: Sequence[str]
    distance: float
    p_value: float
    labels: Sequence[Sequence[str]]
    before: Sequence[Sequence[float]]
    after: Sequence[Sequence[float]]


@dataclass(frozen=True)
class Drift:
    """`features` are those that drifted, the furthest first, and `stable` the others.

    `relations` are the pairs of features that no longer go together as they did. `classes` is of the
    predicted class, and `confidence` of its posterior.

    A numeric target has `expected_error` and `held_out_error`: mean absolute errors, in its own units. Its
    `classes` are ranges of the predicted mean.
    """

    rows: int
    drifted: bool = False
    features: Mapping[str, FeatureDrift] = field(default_factory=dict)
    relations: Sequence[RelationDrift] = ()
    expected_accuracy: float | None = None
    held_out_accuracy: float | None = None
    classes: Shares | None = None
    confidence: Shares | None = None
    stable: Mapping[str, FeatureDrift] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    expected_error: float | None = None
    held_out_error: float | None = None


class DriftMonitor:
    """Safe to share between threads."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._variables = [model.variables[model.index[name]] for name in model.features]
        self._is_counted = model.reference is not None and model.reference.features == model.features
        if model.reference is not None and self._is_counted:
            self.reference = model.reference
        else:
            self.reference = reference_of_tables(model, _marginals(model))
        self.tallier = Tallier(model, self.reference.groups, self.reference.pairs)

    def of_blocks(self, blocks: Iterable[Data], predictor: Predictor | None) -> Drift:
        """Without a predictor, only the features are compared."""
        counts, notices = self.tallier.empty(), tuple[Notice, ...]()
        encoder = Encoder(self._model.columns, self._variables) if predictor is None else predictor.encoder
        for block in blocks:
            encoded = encoder.encode(block)
            answers = () if predictor is None else _predict_some(predictor, encoded.codes)
            counts += self.tallier.count(encoded.readings, *answers)
            notices = distinct((*notices, *encoded.warnings))
        if not self.tallier.parts(counts).rows:
            raise BnserveError("There are no rows to compare with those of training.")
        report = self.report(counts)
        return replace(report, warnings=(*report.warnings, *in_words(notices)))

    def report(self, counts: Floats) -> Drift:
        """`counts` is a sum of the tallier's vectors."""
        tally = self.tallier.parts(counts)
        before, after = self._tested(self.reference.counts), self._tested(tally.features)
        p, distance = p_values(before[:, np.newaxis] * _TRUST, after[:, np.newaxis]), distances(before, after)
        moved = (p < LEVEL / 2 / max(len(p), 1)) & (distance >= LEAST_DISTANCE)
        relations = self._broken_relations(tally, moved)
        partners = _blamed([relation.features for relation in relations])
        features = {}
        for at in np.argsort(-distance, kind="stable").tolist():
            name, now = self._variables[at].name, shares(tally.features[at])
            change, summary = _change(self._variables[at], shares(self.reference.counts[at]), now)
            if name in partners:
                change, summary = "relation", f"It no longer goes with {quote_all(partners[name])} as it did."
            elif not moved[at]:
                change, summary = "none", ""
            features[name] = FeatureDrift(
                drifted=change != "none",
                change=change,
                summary=summary,
                distance=float(distance[at]),
                p_value=float(p[at]),
                gaps=float(now[EMPTY]),
                unseen=float(now[NEW]),
                out_of_range=float(now[BELOW] + now[ABOVE]),
                shares=self._shares(at, now),
            )
        drifted = {name: one for name, one in features.items() if one.drifted}
        stable = {name: one for name, one in features.items() if not one.drifted}
        warnings = [] if self._is_counted else [_NO_REFERENCE]
        if tally.classes.any() and any(
            one.change in ("out_of_range", "relation") for one in drifted.values()
        ):
            figure = ("error", "higher") if self._model.numeric_target else ("accuracy", "lower")
            warnings.append(_AT_FACE_VALUE.format(*figure))
        report = Drift(tally.rows, bool(drifted), drifted, relations, stable=stable, warnings=warnings)
        if not tally.classes.any():
            return report
        return (self._with_numbers if self._model.numeric_target else self._with_posteriors)(report, tally)

    def _tested(self, counts: Floats) -> Floats:
        """Training cannot hold an unseen value. Its rare ones tell how many to expect, so they are joined."""
        tested = counts.copy()
        tested[:, OTHER] += tested[:, NEW]
        tested[:, NEW] = 0
        tested[:, EMPTY] *= self._is_counted
        return tested

    def _broken_relations(self, tally: Tally, moved: Flags) -> list[RelationDrift]:
        """Each feature must have changed given the other. A feature that has moved explains its own pairs."""
        if self.reference.pair_counts is None:
            return []
        before, after, pairs = self.reference.pair_counts * _TRUST, tally.pairs, self.reference.pairs
        p = np.maximum(p_values(before, after), p_values(before.swapaxes(1, 2), after.swapaxes(1, 2)))
        flat_before, flat_after = before.reshape(len(pairs), -1), after.reshape(len(pairs), -1)
        distance = distances(flat_before, flat_after)
        broken = (p < LEVEL / 2 / len(pairs)) & (distance >= LEAST_DISTANCE)
        broken &= ~moved[np.array(pairs)].any(axis=1)
        relations = []
        for at in sorted(np.flatnonzero(broken).tolist(), key=lambda at: -distance[at]):
            down, across = (list(self._labels[feature][1].values()) for feature in pairs[at])
            old, new = (
                shares(flat[at]).reshape(PAIR_GROUPS, -1)[: len(down), : len(across)].tolist()
                for flat in (flat_before, flat_after)
            )
            names = [self._variables[feature].name for feature in pairs[at]]
            relations.append(
                RelationDrift(names, float(distance[at]), float(p[at]), [down, across], old, new)
            )
        return relations

    def _with_posteriors(self, report: Drift, tally: Tally) -> Drift:
        """The accuracy to expect is the mean confidence, corrected by how such confidence fared held out."""
        rows, right = tally.confidence
        classes, confidence, accuracy = None, None, None
        if self.reference.classes is not None and self.reference.confidence is not None:
            held_out, claimed, hits = self.reference.confidence
            right = np.clip(right + rows * (hits - claimed) / (held_out + _ROWS_TO_CORRECT), 0, rows)
            classes, confidence = shares(self.reference.classes).tolist(), shares(held_out).tolist()
            accuracy = float(hits.sum() / held_out.sum())
        bins = [f"{low:g} to {high:g}" for low, high in pairwise((0, *CONFIDENCE_EDGES, 1))]
        return replace(
            report,
            expected_accuracy=float(right.sum() / rows.sum()),
            held_out_accuracy=accuracy,
            classes=Shares(self._model.target_variable.states, classes, shares(tally.classes).tolist()),
            confidence=Shares(bins, confidence, shares(rows).tolist()),
        )

    def _with_numbers(self, report: Drift, tally: Tally) -> Drift:
        """The error to expect is the intervals' mean width, times the held-out error per unit of width."""
        before, errors = self.reference.classes, self.reference.errors
        ranges = ranges_of(tally.classes if before is None else before)
        now, held_out_error = float(tally.width[0] / tally.rows), None
        expected = now * _NORMAL_ERROR_A_WIDTH
        if errors is not None:
            width, held_out_error = errors.tolist()
            expected = held_out_error * now / width if width else held_out_error + expected
        means = Shares(
            list(_group_names(self._model.target_variable, ranges.tolist()).values()),
            None if before is None else np.bincount(ranges, shares(before)).tolist(),
            np.bincount(ranges, shares(tally.classes)).tolist(),
        )
        return replace(report, expected_error=expected, held_out_error=held_out_error, classes=means)

    def _shares(self, feature: int, after: Floats) -> Shares:
        before = shares(self.reference.counts[feature])
        held = {slot: name for slot, name in _SLOT_NAMES.items() if before[slot] or after[slot]}
        labels = held | self._labels[feature][0]
        slots = sorted(labels, key=lambda slot: -1 if slot == BELOW else slot)
        return Shares([labels[slot] for slot in slots], before[slots].tolist(), after[slots].tolist())

    @cached_property
    def _labels(self) -> list[list[dict[int, str]]]:
        """For each feature, the names of its groups: alone, and in a pair."""
        labels, start = [], 0
        for variable in self._variables:
            own = self.reference.groups[:, start : start + len(variable.states) - variable.gap_state]
            labels.append([_group_names(variable, groups) for groups in own.astype(np.int64).tolist()])
            start += len(variable.states)
        return labels


def _predict_some(predictor: Predictor, codes: Codes) -> tuple[Ints, Floats]:
    """Predicting costs far more than counting, and a sample gives the shares to a fraction of a point."""
    if (rows := codes.shape[1]) > _MOST_PREDICTED_ROWS:
        codes = codes[:, np.sort(np.random.default_rng(0).choice(rows, _MOST_PREDICTED_ROWS, replace=False))]
    if predictor.model.numeric_target:
        amounts, _ = predictor.amounts(codes)
        return predictor.line.bins_of(amounts.mean), amounts.widths
    posteriors, _ = predictor.posteriors(codes)
    choices = decide(posteriors, predictor.model.costs)
    return choices, posteriors[np.arange(len(choices)), choices]


def _marginals(model: Model) -> Mapping[str, Sequence[float]]:
    known = {name: own.tolist() for name, own in model.shares.items()}
    if lacking := [name for name in model.features if name not in known]:
        answer = query(Mixture(model), CaseReader(model), None, None, lacking)
        known |= {name: list(posterior.values()) for name, posterior in answer.posteriors.items()}
    return known


def _group_names(variable: Variable, groups: Sequence[int]) -> dict[int, str]:
    members: dict[int, list[str]] = {group: [] for group in sorted(set(groups))}
    for state, group in zip(variable.states, groups, strict=False):
        members[group].append(state)
    return {group: _name_of(states, variable.cuts is not None) for group, states in members.items()}


def _name_of(states: Sequence[str], are_bins: bool) -> str:
    if len(states) == 1:
        return states[0]
    if not are_bins:
        return f"{states[0]} and {len(states) - 1} more"
    if ", " in states[0] and ", " in states[-1]:
        return f"{states[0].partition(', ')[0]}, {states[-1].partition(', ')[2]}"
    return f"{states[0]} to {states[-1]}"


def _change(variable: Variable, before: Floats, after: Floats) -> tuple[Change, str]:
    """The kind of change that makes up most of the distance, and a sentence on it."""
    parts = (np.sqrt(after) - np.sqrt(before)) ** 2
    outside = after[BELOW] + after[ABOVE]
    largest = max(parts[EMPTY], parts[NEW], outside, parts[:GROUPS].sum() / 2)
    if largest == parts[EMPTY]:
        return (
            "gaps",
            f"It is empty or absent in {after[EMPTY]:.0%} of the rows, and was in {before[EMPTY]:.0%}.",
        )
    if largest == parts[NEW]:
        return "unseen", f"{after[NEW]:.0%} of the rows have a value that training never saw."
    if largest == outside:
        side = "above" if after[ABOVE] > after[BELOW] else "below"
        return (
            "out_of_range",
            f"{outside:.0%} of the rows are far {side} all of training. Has its unit changed?",
        )
    old, new = shares(before[:GROUPS]), shares(after[:GROUPS])
    moved = float(np.abs(new - old).sum() / 2)
    # The chance that a new value is above an old one, less the chance that it is below.
    rise = new @ (2 * old.cumsum() - old) - 1
    if variable.cuts is not None and abs(rise) > moved / 2:
        direction: Change = "higher" if rise > 0 else "lower"
        return direction, f"Its values are {direction}: {moved:.0%} of them have moved to another range."
    return "shares", f"Its values are spread differently: {moved:.0%} of them have moved."


def _blamed(broken: Sequence[Sequence[str]]) -> dict[str, list[str]]:
    """The fewest features that explain the broken pairs, with their partners. A lone pair blames both."""
    blamed: dict[str, list[str]] = {}
    while broken:
        name, count = Counter(name for pair in broken for name in pair).most_common(1)[0]
        own = [pair for pair in broken if name in pair]
        blamed[name] = [other for pair in own for other in pair if other != name]
        if count == 1:
            blamed[blamed[name][0]] = [name]
        broken = [pair for pair in broken if name not in pair]
    return blamed
