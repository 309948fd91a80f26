"""Decides whether a column is categorical, numeric or left out, and codes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bnserve.core.column import Cell, CodedColumn, Column
from bnserve.core.kernels import Codes, Floats
from bnserve.core.limits import MAX_CLASSES, MAX_STATES
from bnserve.core.network import are_cuts, bin_names
from bnserve.core.notices import EXAMPLES, Notice
from bnserve.data.cells.meaning import NESTED, Gaps, cell_text, folded, gaps_of, text_of, to_cell
from bnserve.data.cells.numerals import is_number
from bnserve.data.cells.scanning import MOST_INDEXED
from bnserve.data.cells.vectors import Indexed, Numbers, Texts, Vector
from bnserve.data.options import ColumnOverride
from bnserve.data.schema.categories import (
    WIDE,
    States,
    find_options,
    find_states,
    options_in,
    pool_rare,
    state_name,
)
from bnserve.data.schema.levels import FEWEST_IDS, find_levels, level_bins, numbers_in, numbers_rows
from bnserve.errors import BnserveError, LimitError, quote


class Exclusion(NamedTuple):
    """Why one column, or several, are left out."""

    one: str
    several: str
    can_be_used: bool = True


EMPTY = Exclusion("it is empty", "they are empty", False)
CONSTANT = Exclusion("it holds a single value", "they hold a single value")
ROW_ID = Exclusion("it numbers the rows", "they number the rows")
DISTINCT = Exclusion(
    "its values rarely repeat, as with ids and free text",
    "their values rarely repeat, as with ids and free text",
)
UNREADABLE = Exclusion(
    "some of its numbers or dates cannot be read", "some of their numbers or dates cannot be read", False
)
NOT_FLAT = Exclusion("it holds lists or objects", "they hold lists or objects", False)

NUMBERS_AS_CLASSES = "numbers_as_classes"

_BLANK = "(blank)"
_FEW_NUMBERS = 12
_MANY = 1_000
_SAMPLE = 100_000
# With more distinct values than this share of its cells, an id repeats too seldom to matter.
_MOST_DISTINCT_IDS = 0.98


@dataclass(eq=False, slots=True)
class CodingResult:
    """A column's fate. `left_out` is the reason, where the user did not ask for it.

    `numbers` and `ids` are as in `CodedTable`. `options` are the features that a column of lists becomes.
    """

    column: Column
    coded: CodedColumn | None = None
    left_out: Exclusion | None = None
    notes: list[Notice] = field(default_factory=list)
    numbers: Floats | None = None
    ids: Codes | None = None
    options: Sequence[CodedColumn] = ()


def code_feature(
    column: Column, vector: Vector, override: ColumnOverride, order: Sequence[Any]
) -> CodingResult:
    """`column` says how the cells were read, and which kind they are."""
    if column.kind == "numeric":
        return _code_numbers(column, vector, override)
    asked = override.keep or override.kind is not None
    if isinstance(vector, Texts):
        indexed = vector.indexed_within(MOST_INDEXED)
        if indexed is None and not asked and _nearly_all_distinct(vector):
            return _leave_out(column, DISTINCT)
        vector = vector if indexed is None else indexed
    vector = vector.indexed()
    if not asked and len(vector.values) > _MANY and 4 * np.count_nonzero(vector.counts()) > 3 * len(vector):
        return _with_ids(_leave_out(column, DISTINCT), column, vector, len(vector.values))
    states = find_states(vector, gaps_of(column.missing_values, False), override.case_sensitive, order)
    if not states.names:
        return _leave_out(column, EMPTY)
    if NESTED in states.names:
        return _leave_out(column, NOT_FLAT)
    if not asked and not order and (found := find_options(states.names)):
        return _code_options(column, vector, states, *found)
    if len(states.names) >= FEWEST_IDS:
        counts = states.counts(vector)
        distinct = 2 * len(counts) > sum(counts)
        if distinct and not asked:
            return _with_ids(_leave_out(column, DISTINCT), column, vector, len(counts))
        if override.pool or (override.pool is None and len(counts) > WIDE and not distinct):
            states = pool_rare(states, counts)
    outcome = _code_states(column, vector, states)
    assert outcome.coded is not None
    if len(states.names) == 1 and not (states.pooled or asked) and _is_tick_box(column, outcome.coded.codes):
        return _code_tick_box(outcome.column, outcome.coded.codes, states.labels[0])
    if len(states.names) == 1 and not asked and outcome.coded.codes.min() == 0:
        outcome = _leave_out(column, DISTINCT if states.pooled else CONSTANT)
    return _with_ids(outcome, column, vector, len(states.pooled)) if states.pooled else outcome


def code_target(
    column: Column, vector: Vector, override: ColumnOverride, order: Sequence[Any]
) -> CodingResult:
    """A target that is no measurement, as classes."""
    name = quote(column.name)
    if override.cuts is not None:
        bins = bin_names(override.cuts)
        _check_classes(name, len(bins))
        return CodingResult(column, replace(_binned(column, vector, override.cuts), states=bins, labels=bins))
    if column.kind == "numeric":
        vector = _numbers_as_classes(column, vector)
    vector = vector.indexed()
    states = find_states(vector, gaps_of(column.missing_values, False), override.case_sensitive, order)
    if NESTED in states.names:
        raise BnserveError(f"The target {name} holds lists or objects, but a class is a single value.")
    if not states.names:
        raise BnserveError(f"The target {name} is empty in every row.")
    if len(states.names) >= FEWEST_IDS:
        counts = states.counts(vector)
        are_rare = 2 * len(counts) > sum(counts) and not override.keep
        if (are_rare or len(counts) > MAX_CLASSES) and override.kind is None:
            _refuse_numbers_among_text(name, vector, states)
        if are_rare:
            raise BnserveError(
                f"The target {name} has {len(counts):,} distinct values in {sum(counts):,} rows, as ids and "
                "free text do, so they cannot be learnt as classes. Choose another target, or set `keep` to "
                "true for it in `columns`."
            )
    _check_classes(name, len(states.names))
    outcome = _code_states(
        Column(
            column.name,
            "categorical",
            column.gaps,
            column.missing_values,
            caption=column.caption,
            edition=column.edition,
        ),
        vector,
        states,
    )
    if column.kind == "numeric" and len(states.names) >= FEWEST_IDS and not column.dates:
        message = (
            f"The target {name} has {len(states.names):,} distinct numbers, and each is learnt as a class. "
            'To predict a number, set its `kind` to "numeric" in `columns`.'
        )
        outcome.notes.append(Notice(NUMBERS_AS_CLASSES, message, column.name))
    return outcome


def code_groups(column: Column, vector: Vector) -> CodingResult:
    """Equal values get equal codes, however many values there are."""
    gaps = gaps_of(column.missing_values, False)
    codes: Codes
    if isinstance(vector, Numbers):
        codes = pd.factorize(vector.values)[0]
    elif isinstance(vector, Texts):
        codes = _group_codes(vector.array, gaps)
    else:
        texts = list(map(cell_text, vector.values))
        codes = vector.spread(_group_codes(pa.chunked_array([texts], pa.string()), gaps), -1)
    ignored = Column(column.name, "ignored")
    return CodingResult(ignored, CodedColumn(ignored, codes.astype(np.int32)))


def keep_numbers(column: Column, vector: Vector) -> CodingResult:
    """A numeric column that is no feature, but weighs or orders the rows."""
    ignored = Column(column.name, "ignored", dates=column.dates)
    return CodingResult(ignored, numbers=numbers_in(vector).astype(np.float64))


def _with_ids(outcome: CodingResult, column: Column, vector: Vector, distinct: int) -> CodingResult:
    """Keep a code for each value, if values repeat: training may find that they group the rows."""
    if distinct <= _MOST_DISTINCT_IDS * len(vector) and (groups := code_groups(column, vector).coded):
        outcome.ids = groups.codes
    return outcome


def check_override(name: str, override: ColumnOverride, is_target: bool) -> None:
    if is_target and override.kind == "ignored":
        raise BnserveError(f"The target {quote(name)} cannot be ignored.")
    cuts = override.cuts
    if cuts is None:
        return
    if override.kind == "categorical":
        raise BnserveError(f"Column {quote(name)} cannot both be categorical and have cuts.")
    if not are_cuts(cuts):
        raise BnserveError(f"The cuts of {quote(name)} must be finite and increasing.")
    if len(cuts) + 2 > MAX_STATES:
        raise LimitError(f"Column {quote(name)} has {len(cuts):,} cuts; the limit is {MAX_STATES - 2:,}.")


def _numbers_as_classes(column: Column, vector: Vector) -> Vector:
    levels = find_levels(vector)
    # The levels serve as classes where they are the very numbers, which saves indexing them again.
    exact = levels.whole and levels.present == len(vector) and np.abs(levels.lows).max() < 2**53
    return (
        Indexed(levels.codes, levels.lows.astype(np.int64).tolist()) if exact and not column.dates else vector
    )


def _binned(column: Column, vector: Vector, cuts: tuple[float, ...]) -> CodedColumn:
    codes, lows, highs = level_bins(numbers_in(vector), cuts)
    return CodedColumn(column, codes, lows=lows, highs=highs, cuts=tuple(map(float, cuts)))


def _code_numbers(column: Column, vector: Vector, override: ColumnOverride) -> CodingResult:
    if override.cuts is not None:
        return CodingResult(column, _binned(column, vector, override.cuts))
    levels = find_levels(vector)
    if levels.distinct == 0:
        return _leave_out(column, EMPTY)
    if override.kind is None and not override.keep:
        if levels.distinct == 1 and not column.dates and _is_tick_box(column, levels.codes):
            return _code_tick_box(column, levels.codes, to_cell(levels.lows[0]) or 0)
        if levels.distinct == 1 and levels.codes.min() == 0:
            return _leave_out(column, CONSTANT)
        if not column.dates and numbers_rows(column.name, levels):
            return _with_ids(_leave_out(column, ROW_ID), column, vector, levels.distinct)
    few = tuple(map(float, levels.lows)) if levels.distinct <= _FEW_NUMBERS else ()
    column = replace(column, whole=levels.whole, few_numbers=few if np.isfinite(few).all() else ())
    outcome = CodingResult(column, CodedColumn(column, levels.codes, lows=levels.lows, highs=levels.highs))
    if levels.whole and levels.distinct > len(levels.lows) and not column.dates:
        return _with_ids(outcome, column, vector, levels.distinct)
    return outcome


def _code_states(column: Column, vector: Indexed, states: States) -> CodingResult:
    if len(states.names) >= MAX_STATES:
        raise LimitError(
            f"Column {quote(column.name)} has {len(states.names):,} distinct values, but a node may have "
            f"{MAX_STATES - 1:,} states. Leave it out, or set `pool` to true in `columns`."
        )
    notes = [_case_notice(column.name, states)] if states.clash else []
    if states.case_sensitive:
        column = replace(column, case_sensitive=True)
    if states.pooled:
        column = replace(column, pooled=states.pooled, pooled_state=states.names[-1])
        notes.append(
            Notice(
                "pooled_values",
                f"The rare values of column {quote(column.name)} share the state {quote(states.names[-1])}; "
                f"{len(states.names) - 1:,} keep their own. Set `pool` to false in `columns` to keep all.",
                column.name,
            )
        )
    return CodingResult(
        column, CodedColumn(column, states.codes(vector), states.names, states.labels), None, notes
    )


def _is_tick_box(column: Column, codes: Codes) -> bool:
    return column.gaps == "auto" and bool(codes.min() < 0)


def _code_tick_box(column: Column, codes: Codes, label: Cell) -> CodingResult:
    """A column with one value, whose blank is the other state."""
    blank = _BLANK if text_of(label) != _BLANK else f"({_BLANK})"
    column = replace(column, kind="categorical", blank_state=blank, span=None)
    states = (state_name(text_of(label)), blank)
    return CodingResult(column, CodedColumn(column, (codes < 0).astype(np.int8), states, (label, blank)))


def _code_options(
    column: Column, vector: Indexed, states: States, separator: str, options: list[str]
) -> CodingResult:
    """Each option of cells such as `a;b` is a feature. An empty cell ticks none."""
    lists, codes, coded = [options_in(name, separator) for name in states.names], states.codes(vector), []
    for option in options:
        own = replace(
            column,
            name=f"{column.name}: {option}",
            option=(column.name, separator, option),
            blank_state="false",
            caption=None,
        )
        ticked = np.array([*(folded(option) in listed for listed in lists), False], np.int8)
        coded.append(CodedColumn(own, ticked[codes], ("false", "true"), (False, True)))
    message = (
        f"Column {quote(column.name)} lists ticked options, and each of the {len(options)} is a feature. "
        "To keep its cells whole, give its `kind`."
    )
    return CodingResult(column, notes=[Notice("options", message, column.name)], options=coded)


def _nearly_all_distinct(vector: Texts) -> bool:
    """Spares a long column of ids from being indexed: rows from all over it almost never repeat."""
    if len(vector) < 2 * _SAMPLE:
        return False
    rows = np.sort(np.random.default_rng(0).choice(len(vector), _SAMPLE, replace=False))
    sample = vector.array.take(rows).drop_null()
    # If each value stood in two rows, this many of the sample would be repeats.
    if_paired = len(sample) * _SAMPLE / len(vector) / 2
    return bool(if_paired >= 50 and len(sample) - pc.count_distinct(sample).as_py() < if_paired / 2)


def _group_codes(texts: pa.ChunkedArray, gaps: Gaps) -> Codes:
    keys = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(texts, "NFKC")))
    keys = pc.if_else(pc.is_in(keys, pa.array(["", *gaps.words])), None, keys)
    return np.asarray(keys.dictionary_encode().combine_chunks().indices.fill_null(-1))


def _check_classes(name: str, count: int) -> None:
    if count > MAX_CLASSES:
        raise LimitError(f"The target {name} has {count:,} classes; the limit is {MAX_CLASSES:,}.")


def _refuse_numbers_among_text(name: str, vector: Indexed, states: States) -> None:
    """A measurement that was read as text would be refused as ids, which hides the cause."""
    is_text = np.array([not is_number(state) for state in states.names[:_SAMPLE]])
    if 2 * is_text.sum() > len(is_text):
        return
    if not is_text.any():
        raise BnserveError(
            f"The target {name} holds numbers written as text. To predict a number, set its `kind` to "
            '"numeric" in `columns`.'
        )
    codes = states.codes(vector)
    row = int(np.isin(codes, np.flatnonzero(is_text)).argmax())
    raise BnserveError(
        f"The target {name} holds numbers, but row {row + 1:,} has the text "
        f"{quote(states.names[codes[row]])}. Correct it or, if it is a gap, list it in `missing_values`."
    )


def _leave_out(column: Column, reason: Exclusion) -> CodingResult:
    return CodingResult(Column(column.name, "ignored"), None, reason)


def _case_notice(name: str, states: States) -> Notice:
    verdict = "stay apart, as codes" if states.case_sensitive else "are read as one value"
    message = (
        f"In column {quote(name)}, spellings that differ only in letter case, such as {EXAMPLES}, {verdict}. "
        f"Set `case_sensitive` to {str(not states.case_sensitive).lower()} in `columns` to change that."
    )
    return Notice("letter_case", message, name, states.clash[:3])
