"""From a coded table and a request to the rows that are learnt from, each with its weight, group and time."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bnserve.core.column import CodedTable, Column
from bnserve.core.kernels import Codes, Floats, Ints
from bnserve.core.notices import Notice
from bnserve.errors import BnserveError, quote
from bnserve.evaluation.rows import Rows, check_weights, group_numbers
from bnserve.learning.rows.copies import fingerprints, is_tally, originals
from bnserve.learning.rows.ids import find_id
from bnserve.learning.spec import TrainingSpec

# With a mean weight this many times from one, the user may not have meant the weights as numbers of rows.
_ODD_SCALE = 5


class Chosen(NamedTuple):
    """`table` has only the columns that become variables. `spec` names the group, if one was found."""

    table: CodedTable
    spec: TrainingSpec
    rows: Rows
    warnings: list[Notice]


def choose_rows(table: CodedTable, spec: TrainingSpec, needed: Collection[str]) -> Chosen:
    """Leave out the rows that have no class or no weight, and copies. The `needed` columns are never ids."""
    asked, warnings = spec.evaluation, list[Notice]()
    codes = {each.column.name: each.codes for each in table.coded}
    for name in spec.roles.values():
        table = _without(table, name)
    labels = codes.pop(spec.target) if spec.target in codes else None
    groups = codes.pop(asked.group) if asked.group in codes else None
    positions = np.arange(table.rows)
    if labels is not None and labels.min() < 0:
        positions = np.flatnonzero(labels >= 0)
        warnings.append(_unlabelled_notice(table.rows, len(positions), spec.target))
    weights = None if spec.weight is None else table.numbers[spec.weight]
    if weights is not None:
        check_weights(str(spec.weight), weights, positions)
        positions = positions[weights[positions] > 0]
    times = None if asked.time is None else checked_times(asked.time, table.numbers[asked.time], positions)

    # Rows are equal only if they are so in all that is known of them.
    features = list(codes.values())
    known = (labels, groups, None if times is None else times.view(np.int64), *table.ids.values())
    others = [each for each in known if each is not None]
    if weights is None and asked.copies != "apart":
        kept = originals(features, others, positions)
        if kept is not None:
            warnings.append(_copies_notice(len(kept), int(kept.sum())))
            positions = positions[kept]

    if groups is None and asked.copies == "together" and features:
        groups = np.unique_inverse(fingerprints(features, np.arange(table.rows))).inverse_indices
    elif groups is None:
        typed = [name for name, override in spec.columns.items() if override.keep or override.kind]
        if found := find_id(table, positions, spec.target, {*needed, *typed}):
            groups, spec = found.codes, replace(spec, evaluation=replace(asked, group=found.name))
            table = table if found.may_measure else _without(table, found.name)
            warnings.append(_id_notice(found.name, found.may_measure))

    rows = Rows(
        positions,
        None if weights is None or (weights[positions] == 1).all() else weights[positions],
        None if groups is None else group_numbers(groups[positions]),
        None if times is None else times[positions],
    )
    if rows.weights is not None:
        rows = as_cases(rows, rows.weights, features, others)
        warnings += scale_notices(str(spec.weight), rows)
    return Chosen(table, spec, rows, warnings)


def as_cases(rows: Rows, weights: Floats, features: list[Codes], others: list[Codes]) -> Rows:
    """Settle what a weight stands for: several cases that a split may part, or one that counts for more."""
    if rows.groups is not None or rows.times is not None:
        return rows
    if is_tally(features, others, rows.positions, weights):
        return replace(rows, tallied=True)
    # Of a whole weight, a left-out score takes one row's worth. Any other is taken out whole, as a group is.
    return rows if (weights == np.rint(weights)).all() else replace(rows, groups=np.arange(len(rows)))


def checked_times(name: str, times: Floats, positions: Ints) -> Floats:
    lacking = positions[~np.isfinite(times[positions])]
    if len(lacking):
        raise BnserveError(
            f"The time column {quote(name)} has no date or number in {len(lacking):,} of the rows; the first "
            f"is row {lacking[0] + 1:,}. Give each row a time, or leave those rows out."
        )
    return times


def _without(table: CodedTable, name: str) -> CodedTable:
    return replace(
        table,
        columns=tuple(Column(name, "ignored") if each.name == name else each for each in table.columns),
        coded=tuple(each for each in table.coded if each.column.name != name),
    )


def _unlabelled_notice(rows: int, kept: int, target: str | None) -> Notice:
    message = f"{rows - kept:,} of the {rows:,} rows have no {quote(target)}, and were left out."
    return Notice("unlabelled_rows", message)


def _copies_notice(rows: int, kept: int) -> Notice:
    return Notice(
        "copies",
        f"{rows - kept:,} of the {rows:,} rows are copies of other rows, far more than chance would give, "
        'and were left out. If they are separate cases, set evaluation.copies to "apart".',
    )


def _id_notice(name: str, is_feature: bool) -> Notice:
    return Notice(
        "repeated_id",
        f"Column {quote(name)} looks like an id{'' if is_feature else ', and is no feature'}. Rows that "
        "share its value are held out together, so that the metrics hold for new ids. If it is an ordinary "
        "feature, set `keep` to true for it in `columns`.",
        name,
    )


def scale_notices(name: str, rows: Rows) -> list[Notice]:
    assert rows.weights is not None
    mean = rows.weights.mean()
    if mean > 1 / _ODD_SCALE and (mean < _ODD_SCALE or rows.tallied):
        return []
    message = (
        f"The weights in {quote(name)} make these {len(rows):,} rows count as {rows.weights.sum():,.4g} "
        f"independent ones, so the model is {'more' if mean > 1 else 'less'} sure than its rows alone would "
        "make it. If they only say how much each row matters, scale them to a mean of 1."
    )
    return [Notice("weight_scale", message, name)]
