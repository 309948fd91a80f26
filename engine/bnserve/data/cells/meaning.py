"""What a single cell means, whichever file, frame or request it came in."""

import datetime
import math
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnserve.core.column import Cell, Column
from bnserve.core.kernels import Floats
from bnserve.data.cells.numerals import plain_number

# Stands for any list or object in a cell. No text can spell it, as cleaning strips the NUL.
NESTED = "\0nested"
# Stands for the cell of a key that a row lacks, which is not an empty cell.
ABSENT = object()

# These are gaps in a numeric column. In text, only the spellings that programs write can be.
GAP_WORDS = frozenset({"na", "n/a", "n.a.", "nan", "nat", "none", "null", "nil", "#n/a", "<na>", "\\n"})
_NUMERIC_GAPS = GAP_WORDS | {
    *("?", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "..", "missing"),
    *("#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
    # Excel's errors in German, French, Spanish, Italian, Portuguese and Dutch, and MySQL's empty dates.
    *("#nv", "#wert!", "#zahl!", "#bezug!", "#valeur!", "#nombre!", "#n/d", "#¡valor!", "#¡div/0!", "#¡num!"),
    *("#valore!", "#valor!", "#n/b", "#waarde!", "#deel/0!", "0000-00-00", "0000-00-00 00:00:00"),
}
TEXT_GAPS = ("?",)
TRUTHS = {"false": 0, "true": 1}
_INVISIBLE = "\N{ZERO WIDTH NO-BREAK SPACE}\N{ZERO WIDTH SPACE}"
_LONGEST_INTEGER_BITS = 4096
# For each exponent of a float32, ten to the power of the decimal places that it holds.
_DECIMAL_SCALES = 10.0 ** np.clip(np.floor((150 - np.arange(256)) * np.log10(2)), 0, 22)


def clean(text: str) -> str:
    """Text without outer spaces, in one Unicode form, and with one kind of line end."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.encode(errors="replace").decode().strip().strip(_INVISIBLE))
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\0", "").strip()


def plain_form(text: str) -> str:
    """What two spellings share if they differ only as a no-break space or a full-width letter does."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text)


def folded(text: str) -> str:
    return (text if text.isascii() else plain_form(text)).casefold()


def to_cell(value: Any) -> Cell | None:
    """Any value as clean text, a number or a boolean; None if it is empty. A whole number is an `int`."""
    if isinstance(value, str):
        return value if value is NESTED else clean(str(value)) or None
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, np.datetime64):
        return to_cell(value.astype("datetime64[us]").item())
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return to_cell(pd.Timedelta(value) / pd.Timedelta(seconds=1))
    if isinstance(value, int | np.integer):
        whole = int(value)
        return whole if whole.bit_length() < _LONGEST_INTEGER_BITS else to_float(whole)
    if isinstance(value, float | np.floating | Decimal):
        value = widened(np.array([value]))[0] if isinstance(value, np.float32) else value
        number = math.nan if isinstance(value, Decimal) and value.is_nan() else float(value)
        return None if math.isnan(number) else int(number) if _is_exact_integer(number) else number
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return to_cell(value.astimezone(datetime.UTC).replace(tzinfo=None))
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bytes):
        return to_cell(value.decode(errors="backslashreplace"))
    if isinstance(value, Mapping | list | tuple | set | np.ndarray):
        return NESTED
    return to_cell(str(value))


def widened(singles: NDArray[np.float32]) -> Floats:
    """As the decimals that they stand for: a plain cast would move 0.1 above a cut at 0.1."""
    scales = _DECIMAL_SCALES.take((singles.view(np.uint32) >> 23).astype(np.uint8))
    decimals = np.rint(singles * scales) / scales
    return np.where(decimals.astype(np.float32) == singles, decimals, singles)


def to_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def text_of(cell: Cell) -> str:
    """The name of the state that a cell stands for."""
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def cell_text(value: Any) -> str | None:
    cell = to_cell(value)
    return None if cell is None else text_of(cell)


@dataclass(frozen=True)
class Gaps:
    """The cells that mean a gap in one column. Empty cells always do, and letter case never matters."""

    words: frozenset[str]
    numbers: frozenset[float]

    def __contains__(self, cell: Cell | None) -> bool:
        if isinstance(cell, str):
            return folded(cell) in self.words or bool(self.numbers and plain_number(cell) in self.numbers)
        return cell is None or cell in self.numbers


@lru_cache(maxsize=256)
def gaps_of(missing_values: tuple[str, ...] | None, numeric: bool) -> Gaps:
    if missing_values is None:
        return Gaps(frozenset(_NUMERIC_GAPS if numeric else TEXT_GAPS), frozenset())
    numbers = frozenset(number for word in missing_values if (number := plain_number(word)) is not None)
    return Gaps(frozenset(folded(word) for word in missing_values), numbers)


def column_gaps(column: Column, more: tuple[str, ...] = ()) -> Gaps:
    usual = gaps_of(column.missing_values, column.kind == "numeric" or column.blank_state is not None)
    extra = gaps_of((*column.strays, *more), False)
    return Gaps(usual.words | extra.words, usual.numbers | extra.numbers) if extra.words else usual


def words_of(values: Iterable[Any] | None) -> tuple[str, ...] | None:
    """A user's `missing_values` as a model stores them."""
    if values is None:
        return None
    return tuple(filter(None, map(cell_text, values)))


def _is_exact_integer(number: float) -> bool:
    return number.is_integer() and abs(number) <= 2**53
