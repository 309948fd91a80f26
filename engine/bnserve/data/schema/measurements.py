"""Decides whether a target is a number and not a class, and codes one that is."""

from dataclasses import replace

import numpy as np

from bnserve.core.column import CodedColumn
from bnserve.core.kernels import Floats
from bnserve.core.limits import MAX_TARGET_VALUE
from bnserve.data.options import ColumnOverride
from bnserve.data.schema.interpreting import Reading, with_range
from bnserve.data.schema.kinds import CodingResult
from bnserve.data.schema.levels import FEWEST_IDS, find_levels, is_named_as_id, numbers_in
from bnserve.errors import BnserveError, quote

# Classes that are numbered have more rows each than this, or use more of their range.
_FEWEST_ROWS_A_CLASS, _LEAST_SHARE_OF_RANGE = 10, 0.8


def is_measurement(reading: Reading, override: ColumnOverride, prefers_classes: bool) -> bool:
    """The user says so, or it has many numbers that do not look like labels. With `cuts`, bins are classes.

    For one who `prefers_classes`, only if its numbers repeat too seldom to be learnt as such.
    """
    if reading.column.kind != "numeric" or override.cuts is not None:
        return False
    if override.kind == "numeric":
        return True
    levels = find_levels(reading.vector)
    if levels.distinct < FEWEST_IDS:
        return False
    if levels.are_continuous:
        return True
    if prefers_classes or reading.column.dates or is_named_as_id(reading.column.name):
        return False
    is_sparse = levels.distinct < _LEAST_SHARE_OF_RANGE * (
        float(levels.highs[-1]) - float(levels.lows[0]) + 1
    )
    return not levels.whole or (is_sparse and levels.present < _FEWEST_ROWS_A_CLASS * levels.distinct)


def code_measurement(reading: Reading, override: ColumnOverride) -> CodingResult:
    """It gets levels, as a numeric feature does, and keeps its exact `numbers` too."""
    name = reading.column.name
    if reading.column.dates:
        raise BnserveError(
            f"The target {quote(name)} holds dates. Predict a duration instead, such as the days since a "
            "start, or bin it by giving its `cuts` in `columns`."
        )
    check_finite(name, numbers_in(reading.vector))
    reading = with_range(reading, override.kind == "numeric")
    levels = find_levels(reading.vector)
    if not levels.distinct:
        raise BnserveError(f"The target {quote(name)} is empty in every row.")
    column = replace(reading.column, whole=levels.whole)
    coded = CodedColumn(column, levels.codes, lows=levels.lows, highs=levels.highs)
    numbers = numbers_in(reading.vector).astype(np.float64)
    return CodingResult(column, coded, notes=list(reading.notes), numbers=numbers)


def check_finite(name: str, numbers: Floats, first_row: int = 0) -> None:
    """Refuse the values of a target whose errors could not be squared and summed."""
    too_large = np.abs(numbers) > MAX_TARGET_VALUE
    if too_large.any():
        row = int(too_large.argmax())
        fault = "infinite" if np.isinf(numbers[row]) else f"beyond {MAX_TARGET_VALUE:g}"
        raise BnserveError(
            f"The target {quote(name)} is {fault} in row {first_row + row + 1:,}. Give each row an ordinary "
            "number, or leave its cell empty."
        )
