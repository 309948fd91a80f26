"""What a user may say about a file, where its content leaves a doubt."""

from dataclasses import dataclass
from typing import Any, Literal

from bnserve.core.options import option


@dataclass(frozen=True)
class ReadOptions:
    header: bool | None = option(None, "Whether the first row names the columns.")
    skip_rows: int | None = option(
        None, "How many lines stand above the header, or above the first row.", at_least=0, at_most=10_000
    )
    sheet: str | None = option(None, "The name of a workbook's sheet, or its number from 1.")
    separator: str | None = option(None, "The character between cells, or the word tab or space.")
    encoding: str | None = option(None, "The text encoding, such as cp1251 or shift_jis.")
    decimal: Literal[".", ","] | None = option(None, "The decimal mark.")
    date_order: Literal["dmy", "mdy"] | None = option(
        None, "Whether the day (dmy) or the month (mdy) comes first in a date such as 01/02/2024."
    )
    missing_values: tuple[Any, ...] | None = option(
        None, "The words or numbers that mean a gap, in place of the usual ones. An empty cell always does."
    )
