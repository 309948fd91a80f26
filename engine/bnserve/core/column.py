"""What is known about a table's columns, as plain values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from bnserve.core.kernels import Codes, Floats
from bnserve.core.notices import Notice

Cell = str | int | float | bool
Kind = Literal["categorical", "numeric", "ignored"]
# Which mark is the decimal one in 1.234 and 1,234: with "either", both are.
Decimals = Literal[".", ",", "either"]
DateOrder = Literal["dmy", "mdy"]


@dataclass(frozen=True)
class Column:
    """How a column's cells are read. A model keeps these, so that prediction never guesses again.

    `gaps` is the user's choice, if any; whether a gap became a state is told by the model's `Variable`.
    `missing_values` are the words that mean a gap, or None for the usual ones. The values in `pooled` were
    too rare for a state each, and share `pooled_state`. `decimal` is set where the column's numbers were
    written with commas. A column of `dates` counts days from 1970. One with `bounds` takes results such as
    `<0.5`.
    """

    name: str
    kind: Kind
    gaps: Literal["auto", "unknown", "state"] = "auto"
    missing_values: tuple[str, ...] | None = None
    case_sensitive: bool = False
    pooled: tuple[str, ...] = ()
    pooled_state: str | None = None
    decimal: Decimals | None = None
    dates: bool = False
    date_order: DateOrder | None = None
    bounds: bool = False


@dataclass(frozen=True, eq=False)
class CodedColumn:
    """A column as int8 or int16 codes, one a row, with -1 for a gap. No code depends on the class.

    A categorical code is a position in `states`; `labels` holds the same values as the user typed them.
    A numeric code is a level: the levels rise, and level `i` holds the values from `lows[i]` to `highs[i]`.
    Each distinct value is a level, unless there are too many: then neighbours share one. Where the user
    gave `cuts`, the levels are their bins. A column that was coded only to group rows is of the kind
    `ignored`, and has int32 codes and no states.
    """

    column: Column
    codes: Codes
    states: tuple[str, ...] = ()
    labels: tuple[Cell, ...] = ()
    lows: Floats | None = None
    highs: Floats | None = None
    cuts: tuple[float, ...] | None = None

    @property
    def levels(self) -> int:
        return len(self.states) if self.lows is None else len(self.lows)


@dataclass(frozen=True, eq=False)
class CodedTable:
    """Every row of a table, in order. `columns` names them all; `coded` holds those that are not ignored.

    `numbers` has the exact values of the columns that weigh or order the rows, with NaN for a gap. `ids` has
    a code for each value of the columns that may be repeated ids, where `coded` joins values or lacks them.
    """

    rows: int
    columns: tuple[Column, ...]
    coded: tuple[CodedColumn, ...]
    warnings: tuple[Notice, ...] = ()
    numbers: Mapping[str, Floats] = field(default_factory=dict)
    ids: Mapping[str, Codes] = field(default_factory=dict)
