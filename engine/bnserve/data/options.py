"""What a user may say about a file or a column, where the content leaves a doubt."""

from dataclasses import dataclass
from typing import Any, Literal

from bnserve.core.column import DateOrder
from bnserve.core.options import option

_DATE_ORDER = (
    "Whether the day (dmy), the month (mdy) or the year (ymd) comes first in a date such as 01/02/03."
)


@dataclass(frozen=True)
class ReadOptions:
    header: bool | None = option(None, "Whether the first row names the columns.")
    skip_rows: int | None = option(
        None, "How many lines stand above the header, or above the first row.", at_least=0, at_most=10_000
    )
    header_rows: int | None = option(
        None,
        "How many rows the header takes: the names, then any units or questions.",
        at_least=1,
        at_most=10,
    )
    sheet: str | None = option(None, "The name of a workbook's sheet, or its number from 1.")
    separator: str | None = option(None, "The character between cells, or the word tab or space.")
    encoding: str | None = option(None, "The text encoding, such as cp1251 or shift_jis.")
    decimal: Literal[".", ","] | None = option(None, "The decimal mark.")
    date_order: DateOrder | None = option(None, _DATE_ORDER)
    missing_values: tuple[Any, ...] | None = option(
        None, "The words or numbers that mean a gap, in place of the usual ones. An empty cell always does."
    )


@dataclass(frozen=True)
class ColumnOverride:
    kind: Literal["categorical", "numeric", "ignored"] | None = option(None, "How to read the column.")
    cuts: tuple[float, ...] | None = option(None, "The upper ends of the bins of a numeric column.")
    gaps: Literal["auto", "unknown", "state"] = option(
        "auto",
        "Whether an empty cell is summed out (unknown) or is a state. auto follows the request's gaps.",
    )
    missing_values: tuple[Any, ...] | None = option(
        None, "The words or numbers that mean a gap in this column, in place of the usual ones."
    )
    case_sensitive: bool | None = option(None, "Whether letter case tells the column's values apart.")
    keep: bool = option(False, "Use the column even if it looks like an id or holds one value.")
    pool: bool | None = option(None, "Whether the rare values of a wide column share one state.")
    date_order: DateOrder | None = option(None, _DATE_ORDER)
    decimal: Literal[".", ","] | None = option(None, "The decimal mark in this column.")


NO_OVERRIDE = ColumnOverride()
