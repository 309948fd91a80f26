"""Decides whether a target is a number and not a class, and codes one that is."""

from dataclasses import replace

import numpy as np

from bnserve.core.column import CodedColumn
from bnserve.core.kernels import Floats
from bnserve.core.limits import MAX_CLASSES, MAX_TARGET_VALUE
from bnserve.data.options import ColumnOverride
from bnserve.data.schema.interpreting import Reading, with_range
from bnserve.data.schema.kinds import CodingResult
from bnserve.data.schema.levels import FEWEST_IDS, find_levels, numbers_in
from bnserve.errors import BnserveError, quote


def is_measurement(reading: Reading, override: ColumnOverride) -> bool:
    """The user says so, or its numbers repeat too seldom to be classes. With `cuts`, the bins are classes."""
    if reading.column.kind != "numeric" or override.cuts is not None:
        return False
    if override.kind == "numeric":
        return True
    levels = find_levels(reading.vector)
    return levels.distinct > MAX_CLASSES or (
        levels.distinct >= FEWEST_IDS and 2 * levels.distinct > levels.present
    )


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
