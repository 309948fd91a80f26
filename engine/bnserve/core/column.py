"""What is known about a table's columns, as plain values."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from bnserve.core.descriptive import descriptive
from bnserve.core.kernels import Codes, Floats
from bnserve.core.notices import Notice

Cell = str | int | float | bool
Kind = Literal["categorical", "numeric", "ignored"]
# The decimal mark in 1.234 and 1,234. With "either" both are one, and with "neither" both are errors.
Decimals = Literal[".", ",", "either", "neither"]
DateOrder = Literal["dmy", "mdy", "ymd"]


def _remark(default: Any) -> Any:
    """A descriptive field that does not make two columns differ."""
    return field(default=default, compare=False, metadata=descriptive(default).metadata)


@dataclass(frozen=True)
class Column:
    """How a column's cells are read. A model keeps these, so that prediction never guesses again."""

    name: str
    kind: Kind
    gaps: Literal["auto", "unknown", "state"] = "auto"  # the user's choice; `Variable` tells what came of it
    missing_values: tuple[str, ...] | None = None  # the words that mean a gap, or None for the usual ones
    case_sensitive: bool = False
    pooled: tuple[str, ...] = ()  # values too rare for a state each, which share `pooled_state`
    pooled_state: str | None = None
    decimal: Decimals | None = None
    dates: bool = False  # the numbers are days since 1970
    date_order: DateOrder | None = None
    bounds: bool = False  # it takes results such as <0.5
    clock: Literal["hours", "minutes"] | None = None  # the numbers are seconds, and 7:14 starts with these
    strays: tuple[str, ...] = field(default=(), compare=False)  # more gaps: slips, and codes such as -999
    blank_state: str | None = None  # the state of an empty cell, in a tick box
    option: tuple[str, str, str] | None = None  # a column of lists, its separator, and what to look for
    period: tuple[float, float] | None = None  # the first and the last date in training
    span: tuple[float, float] | None = _remark(None)  # the least and the greatest number in training
    whole: bool = _remark(False)  # every number in training was
    few_numbers: tuple[float, ...] = _remark(())  # all those in training, if they were as few as grades are
    currency: str | None = _remark(None)
    caption: str | None = _remark(None)  # what stood below the name: a unit, or a survey's question
    edition: int = _remark(1)  # of the reader that trained it: see `ReadRequest.by_first_edition`

    @property
    def holds_large_wholes(self) -> bool:
        """Then training may have shown no decimal mark, and 1.200 may well stand for 1200."""
        return (
            self.span is not None
            and max(map(abs, self.span)) >= 100
            and not any(end % 1 for end in self.span)
        )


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

    `numbers` has the exact values of a numeric target, and of the columns that weigh or order the rows, with
    NaN for a gap. `ids` has a code for each value of the columns that may be repeated ids, where `coded`
    joins values or lacks them.
    `subgroups` are the columns that metrics are reported by, whether they are features or not.
    """

    rows: int
    columns: tuple[Column, ...]
    coded: tuple[CodedColumn, ...]
    warnings: tuple[Notice, ...] = ()
    numbers: Mapping[str, Floats] = field(default_factory=dict)
    ids: Mapping[str, Codes] = field(default_factory=dict)
    subgroups: tuple[CodedColumn, ...] = ()
