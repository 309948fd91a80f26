"""Finds a column that names who or what each row is about, such as a patient with several visits.

As a feature it would let a model recognise the patient, which is of no use for the next one. It differs from
a category in having many values with few rows each, and in that rows which share a value are alike in most
other columns too. It differs from a measurement in that rows with the next value are not.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import median

import numpy as np

from bnserve.core.column import CodedColumn, CodedTable
from bnserve.core.kernels import Codes, Flags, Floats, Ints

_FEWEST_VALUES = 20
_MOST_CANDIDATES = 4
_COMPARED_COLUMNS = 12
_COMPARED_ROWS = 600
# Rows are somewhat alike, or much alike, if sharing the value takes off this share of their difference.
_SOMEWHAT_ALIKE = 0.15
_MUCH_ALIKE = 0.4
# A category with fewer rows a value than this could hardly be learnt.
_FEW_ROWS = 10
_ID_WORDS = frozenset(["id", "uid", "uuid", "guid", "mrn", "key", "nbr"])
_SUBJECTS = frozenset(
    ["patient", "subject", "participant", "respondent", "person", "customer", "client", "user", "account"]
)
_NUMBER_WORDS = frozenset(["", "no", "nr", "num", "number", "code", "name", "ref"])


@dataclass(frozen=True, eq=False)
class RepeatedId:
    """`codes` has one for each row of the table, and -1 for a gap. One that `may_measure` stays a feature."""

    name: str
    codes: Codes
    may_measure: bool


def find_id(table: CodedTable, rows: Ints, target: str | None, spared: Collection[str]) -> RepeatedId | None:
    """The column that groups these rows, if any. The `spared` ones are features whatever they hold."""
    coded = {each.column.name: each for each in table.coded}
    candidates = {name: each.codes for name, each in coded.items() if _has_many_labels(each)} | {**table.ids}
    sizes = {name: int(codes.max()) + 1 for name, codes in candidates.items()}
    names = [
        name
        for name, size in sizes.items()
        if name != target and name not in spared and size >= _FEWEST_VALUES
        if _is_named_as_id(name) or size**2 >= len(rows)
    ]
    names.sort(key=lambda name: (not _is_named_as_id(name), _may_measure(coded.get(name)), -sizes[name]))
    for name in names[:_MOST_CANDIDATES]:
        features = [each for other, each in coded.items() if other not in (name, target)]
        if _groups_rows(name, candidates[name], rows, features, coded.get(target or ""), name in coded):
            measures = not _is_named_as_id(name) and _may_measure(coded.get(name))
            return RepeatedId(name, candidates[name], measures)
    return None


def _has_many_labels(coded: CodedColumn) -> bool:
    """Whether it has many texts or whole numbers."""
    if coded.levels < _FEWEST_VALUES or coded.column.dates or coded.cuts is not None:
        return False
    return coded.lows is None or bool((coded.lows == np.rint(coded.lows)).all())


def _may_measure(coded: CodedColumn | None) -> bool:
    """Whole numbers with wide spaces between them may be a quantity that is each patient's own: an income."""
    if coded is None or coded.lows is None or coded.highs is None:
        return False
    return bool(2 * np.count_nonzero(coded.lows[1:] - coded.highs[:-1] > 1) >= coded.levels)


@lru_cache(maxsize=1024)
def _is_named_as_id(name: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    if not words or words[-1] in _ID_WORDS or words[0] == "id":
        return bool(words)
    joined = "".join(words)
    return any(
        joined.startswith(each) and joined[len(each) :] in _NUMBER_WORDS | _ID_WORDS for each in _SUBJECTS
    )


def _groups_rows(
    name: str,
    codes: Codes,
    rows: Ints,
    features: Sequence[CodedColumn],
    target: CodedColumn | None,
    is_feature: bool,
) -> bool:
    named, values = _is_named_as_id(name), int(codes.max()) + 1
    has_many_values = values**2 >= len(rows)
    if named and has_many_values and len(rows) <= _FEW_ROWS * values:
        return True
    # Some of the values, each with all its rows, in an order that owes nothing to the file's.
    own = codes[rows]
    some = rows[(own >= 0) & (own < max(_FEWEST_VALUES, values * _COMPARED_ROWS // len(rows)))]
    some = np.random.default_rng(0).permutation(some)[: 10 * _COMPARED_ROWS]
    some = some[np.argsort(codes[some], kind="stable")]
    same = np.diff(codes[some]) == 0
    if min(same.sum(), (~same).sum()) < _FEWEST_VALUES - 1:
        return False

    compared = features[:: len(features) // _COMPARED_COLUMNS + 1]
    steps = _steps(compared, some)
    likeness = median(_drop(steps[:, same], steps[:, ~same])) if compared else 0.0
    if named:
        return likeness >= _SOMEWHAT_ALIKE or (has_many_values and _fixes_class(target, some, same))
    if len(compared) < 3 or likeness < (_MUCH_ALIKE if is_feature else _SOMEWHAT_ALIKE):
        return False
    # Rows with the next id are as unlike as any two. Rows with the next value of a measurement are not.
    any_rows = np.random.default_rng(0).choice(rows, _COMPARED_ROWS)
    return median(_drop(steps[:, ~same], _steps(compared, any_rows))) < _SOMEWHAT_ALIKE


def _steps(columns: Sequence[CodedColumn], rows: Ints) -> Floats:
    """`steps[column, row]`: how far each row is from the next: in levels, or for categories 0 or 1."""
    codes = np.array([each.codes[rows] for each in columns], np.float64).reshape(len(columns), len(rows))
    most = np.array([1 if each.lows is None else np.inf for each in columns])
    return np.asarray(np.minimum(np.abs(np.diff(codes)), most[:, np.newaxis]))


def _drop(steps: Floats, usual: Floats) -> list[float]:
    """By column: the share by which these steps are shorter than the usual ones."""
    own, other = steps.mean(axis=1), usual.mean(axis=1)
    return list((other - own) / np.maximum(other, 1e-9))


def _fixes_class(target: CodedColumn | None, rows: Ints, same: Flags) -> bool:
    """Whether rows that share the value nearly always share their class."""
    if target is None:
        return False
    labels = target.codes[rows]
    shares = np.bincount(labels) / len(labels)
    return bool((np.diff(labels) != 0)[same].mean() < 0.2 * (1 - shares @ shares))
