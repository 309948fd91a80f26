"""A model's `Reference`: from its training rows or, for a model that has none, from its own tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bnserve.core.kernels import Codes, Floats, Ints
from bnserve.core.model import Model
from bnserve.core.network import Variable
from bnserve.core.reference import GROUPS, PAIR_GROUPS, SLOTS, Reference
from bnserve.inference.amounts import NumberLine
from bnserve.monitoring.tally import Tallier, by_confidence

OTHER = GROUPS - 1  # the group of rare categories

_NUMERIC_GROUPS = 10
_LEAST_ROWS_OF_A_CATEGORY = 5
_PARTNERS = 3
_ROWS_FOR_PARTNERS = 1000
_MOST_FEATURES_FOR_PARTNERS = 300
# Tables do not say how many rows they rest on. Taken for so few, they show only a large change.
_WORTH_OF_TABLES = 200.0


def reference_of_rows(model: Model, codes: Codes, worth: float) -> Reference:
    """`codes[feature, row]` is a fair sample of the training rows, `worth` so many independent ones."""
    variables = _variables(model)
    counts = [
        np.bincount(own + 1, minlength=len(variable.states) + 1)[1:].astype(np.float64)
        for variable, own in zip(variables, codes, strict=True)
    ]
    groups = _groups(model, counts)
    pairs = _related_pairs(model, codes, groups[1].astype(np.int64))
    tallier = Tallier(model, groups, pairs)
    tally = tallier.parts(tallier.count(codes))
    scale = min(worth / codes.shape[1], 1.0)
    pair_counts = tally.pairs * scale if pairs else None
    return Reference(model.features, groups, tally.features * scale, pairs, pair_counts)


def with_held_out(
    reference: Reference, truth: Ints, posteriors: Floats, choices: Ints, weights: Floats
) -> Reference:
    confidence, weights = posteriors[np.arange(len(choices)), choices], weights / weights.mean()
    return replace(
        reference,
        classes=np.bincount(choices, weights, posteriors.shape[1]).astype(np.float64),
        confidence=by_confidence(confidence, weights, weights * confidence, weights * (truth == choices)),
    )


def with_held_out_numbers(
    reference: Reference, model: Model, means: Floats, widths: Floats, errors: Floats, weights: Floats
) -> Reference:
    bins = NumberLine.of(model, model.target_variable.name).bins_of(means)
    return replace(
        reference,
        classes=np.bincount(bins, weights / weights.mean(), len(model.labels)).astype(np.float64),
        errors=np.average([widths, errors], axis=1, weights=weights),
    )


def ranges_of(counts: Floats) -> Ints:
    """The range that each of a number's bins is shown in. The ranges have about equal counts."""
    return _joined(counts, _NUMERIC_GROUPS)


def reference_of_tables(model: Model, marginals: Mapping[str, Sequence[float]]) -> Reference:
    """From each feature's distribution under the model. It knows neither gaps nor relations."""
    counts = [np.array(marginals[name]) * _WORTH_OF_TABLES for name in model.features]
    groups, by_slot, start = _groups(model, counts), np.zeros((len(counts), SLOTS)), 0
    for variable, own, out in zip(_variables(model), counts, by_slot, strict=True):
        states = len(own) - variable.gap_state
        out[:] = np.bincount(groups[0, start : start + states].astype(np.int64), own[:states], SLOTS)
        start += len(own)
    return Reference(model.features, groups, by_slot)


def _variables(model: Model) -> list[Variable]:
    return [model.variables[model.index[name]] for name in model.features]


def _groups(model: Model, counts: Sequence[Floats]) -> Floats:
    """Neighbouring bins join into groups of about equal size. Common categories stay apart."""
    pooled = {column.name: column.pooled_state for column in model.columns}
    groups, start = np.zeros((2, sum(map(len, counts)))), 0
    for variable, own in zip(_variables(model), counts, strict=True):
        held = own[: len(own) - variable.gap_state]
        alone, in_pairs = groups[:, start : start + len(held)]
        start += len(own)
        if variable.cuts is not None:
            alone[:], in_pairs[:] = ranges_of(held), _joined(held, PAIR_GROUPS)
            continue
        order = np.argsort(-held, kind="stable")
        in_pairs[order] = _joined(held[order], PAIR_GROUPS)
        common = [
            state
            for state in order[:OTHER].tolist()
            if held[state] >= _LEAST_ROWS_OF_A_CATEGORY
            and variable.states[state] != pooled.get(variable.name)
        ]
        alone[:] = OTHER
        alone[sorted(common)] = range(len(common))
    return groups


def _joined(counts: Floats, most: int) -> Ints:
    """For each of some counts in a row, the number of its run, among at most so many of about equal sum."""
    if len(counts) <= most:
        return np.arange(len(counts))
    middles = (counts.cumsum() - counts / 2) / max(counts.sum(), 1e-300)
    runs = np.minimum(middles * most, most - 1).astype(np.int64)
    return np.concatenate([[0], (runs[1:] != runs[:-1]).cumsum()])


def _related_pairs(model: Model, codes: Codes, groups: Ints) -> tuple[tuple[int, int], ...]:
    """The arcs between features in the model's first network, and each feature's closest partners.

    The class is not known when a row is scored. So features that the network ties only through the class are
    related too, and their mutual information finds them.
    """
    place = {name: at for at, name in enumerate(model.features)}
    arcs = model.members[0].network.arcs
    pairs = [(place[one], place[other]) for one, other in arcs if one in place and other in place]
    if 1 < len(codes) <= _MOST_FEATURES_FOR_PARTNERS:
        some = codes[:, :: -(-codes.shape[1] // _ROWS_FOR_PARTNERS)]
        sizes = np.array([len(variable.states) for variable in _variables(model)])
        information = _mutual_information(
            np.where(some < 0, -1, groups[some + (sizes.cumsum() - sizes)[:, np.newaxis]])
        )
        closest = np.argsort(-information, axis=1, kind="stable")[:, :_PARTNERS].tolist()
        pairs += [(one, other) for one, others in enumerate(closest) for other in others]
    return tuple(sorted({(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]}))


def _mutual_information(groups: Ints) -> Floats:
    """Of each pair of features, times the rows that have both, and less what chance gives."""
    features = len(groups)
    flags = groups[:, np.newaxis] == np.arange(PAIR_GROUPS)[:, np.newaxis]
    indicators = flags.reshape(features * PAIR_GROUPS, -1).astype(np.float32)
    joint = (indicators @ indicators.T).astype(np.float64).reshape(features, PAIR_GROUPS, features, -1)
    margins = joint.sum(axis=3)
    total, of_margins = margins.sum(axis=1), _times_log(margins).sum(axis=1)
    information = _times_log(joint).sum(axis=(1, 3)) - of_margins - of_margins.T + _times_log(total)
    free = np.maximum(np.count_nonzero(margins, axis=1) - 1, 0)
    information -= free * free.T / 2
    np.fill_diagonal(information, -np.inf)
    return np.asarray(information.round(6))


def _times_log(counts: Floats) -> Floats:
    """Of whole numbers, for which this is quicker than scipy's `xlogy`."""
    return np.asarray(counts * np.log(np.maximum(counts, 1)))
