"""What the cells of a column show, all together, of how it was written: its marks, units, years and codes."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bnserve.core.column import Cell, DateOrder, Decimals
from bnserve.data.cells import dates, numerals
from bnserve.data.cells.meaning import TEXT_GAPS, text_of
from bnserve.data.cells.parsing import Span
from bnserve.data.cells.scanning import index_texts
from bnserve.data.cells.vectors import Indexed, Texts, Vector
from bnserve.errors import BnserveError, quote

_NINES = (99, 999, 9999, 99999, 999999, 99.9, 999.9, 9999.9, 99.99, 999.99)
GAP_CODES = frozenset({-9, *_NINES, *(-code for code in _NINES)})
# What programs write for a gap. In text, a word such as None or Nil is a value.
MARKERS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N")
_CAPITAL_CODE = re.compile(r"(?!(?:YES|NO|TRUE|FALSE|MALE)$)[A-Z]{2,5}")
CODE_NAME = re.compile(
    r"(?:^|[\W_])(?i:zip|plz|fips|icd[ _-]?\d*|(?:zip|post|postal|(?<!of.))code)$|[a-z](?<!Of)(?:Code|Zip)$"
)
_SHORT_DATE = re.compile(r"(\d\d)[-/.]\d\d[-/.](\d\d)\b")


class Doubt(BnserveError):
    """Two readings of a column remain, and give different values."""


def kind_of(cell: Cell) -> str | None:
    """Whether it is a number, a date or a time."""
    if not isinstance(cell, str):
        return None if isinstance(cell, bool) else "number"
    if numerals.is_number(numerals.without_bound(cell)):
        return "number"
    return "date" if dates.is_date(cell) else None if dates.parse_time(cell) is None else "time"


def strays_among(values: Sequence[Cell], kind: str, order: DateOrder | None) -> tuple[str, ...]:
    if kind == "date":
        return tuple(text_of(value) for value in values if dates.parse_date(str(value), order) is None)
    return tuple(text_of(value) for value in values if kind_of(value) not in (kind, "number"))


def are_slips(strays: int, rows: int, distinct: int, all_rows: int) -> bool:
    """Whether a column's strays, in so many `rows`, are slips: they are rare, or it is no category."""
    is_measured = distinct > 50 or 2 * distinct > all_rows - rows
    are_rare = strays <= max(3, all_rows // 500) and rows <= max(1, all_rows // 100)
    return distinct > 11 and (are_rare or (is_measured and strays <= 3))


def gap_markers(vector: Vector, quoted: bool) -> list[str]:
    """NULL or NA among text. But N/A beside blanks is an answer, and NA among codes such as EU is a code."""
    if isinstance(vector, Texts):
        marked = vector.array.filter(pc.is_in(pc.ascii_trim_whitespace(vector.array), pa.array(MARKERS)))
        values = {*marked.unique().to_pylist(), *vector.array[:1000].to_pylist()}
    else:
        values = set(vector.values)
    texts = {value.strip() for value in values if isinstance(value, str)} - set(TEXT_GAPS)
    found, others = texts.intersection(MARKERS), texts.difference(MARKERS, [""])
    if found and (quoted or (others and all(map(_CAPITAL_CODE.fullmatch, others)))):
        found.discard("NA")
    return sorted(found.difference(["N/A", "n/a"]) if "" in texts else found)


def decimal_mark(
    texts: Sequence[str], shown: Collection[Decimals], separator: str | None, rows: int
) -> Decimals:
    """For numbers such as 1.234 and 1,234, which the column leaves open. The file has `shown` marks."""
    doubtful, *others = sorted(texts, key=lambda text: (not numerals.is_ambiguous(text), "," not in text))
    sign = "," if "," in doubtful else "."
    # Fractions of exactly three digits beside whole numbers, and nothing between, look like thousands.
    wholes = [text for text in others if text.lstrip("+-").isdigit() and text != "0"]
    grouped = bool(wholes) and separator not in (",", None)
    if len(shown) == 1 and not (sign in shown and grouped and rows > 20):
        return min(shown)
    if (separator == "," and "," not in shown) or (sign == "." and separator in (",", None)):
        return "."
    if sign == "." and separator != ";" and not (grouped or shown):
        return "."
    raise numerals.AmbiguousNumber(doubtful, next(iter(wholes or others), None))


def common_unit(texts: Sequence[str]) -> str | None:
    """An amount may lack its currency, but 15 beside 12% may or may not be a percentage. Zero is both."""
    units = {numerals.unit_of(text): text for text in reversed(texts) if any(numerals.readings(text))}
    if "%" not in units:
        units.pop("", None)
    if len(units) > 1:
        raise Doubt(
            f"{' and '.join(map(quote, list(units.values())[:2]))} are in different units. Write them alike, "
            "or give the column's `kind`: as 'numeric' it ignores currencies, and 12% is 0.12."
        )
    return next(iter(units), None)


def date_order(texts: Sequence[str], given: DateOrder | None) -> DateOrder | None:
    """The order that reads the most dates; None if it makes no difference."""
    found = {text: dates.readings(text) for text in texts}
    doubtful = [text for text, by in found.items() if len(by) < 3 or len(set(by.values())) > 1]
    counts = Counter(order for text in doubtful for order in found[text])
    orders = [order for order in dates.ORDERS if counts[order] == max(counts.values(), default=0)]
    if not doubtful or given in orders:
        return given
    if (
        len(orders) > 1
        and "ymd" in orders
        and (ends := list(filter(None, map(_SHORT_DATE.search, doubtful))))
    ):
        # Many days in a few years that follow each other. A last field that is always 01 is a day, though.
        firsts, lasts = ({int(found[side]) for found in ends} for side in (1, 2))
        if len(firsts) >= 3 * len(lasts) and max(lasts) - min(lasts) <= len(lasts) and max(lasts) > 1:
            orders.remove("ymd")
    if differing := [text for text in doubtful if len({found[text].get(order) for order in orders}) > 1]:
        examples = [
            next((text for text in differing if order in found[text]), differing[0]) for order in orders
        ]
        raise Doubt(dates.ambiguity(list(dict.fromkeys([*examples, *differing]))[:2], orders))
    return None if orders == ["dmy", "mdy"] else orders[0]


def span_of_short_years(texts: Sequence[str], order: DateOrder | None) -> Span | None:
    """Years of two digits lie in the past, but for those that closely follow the others into the future."""
    start, today = date.today().year - 99, (date.today() - date(1970, 1, 1)).days
    pairs = (
        (dates.parse_date(text, order, start), dates.parse_date(text, order, start + 100)) for text in texts
    )
    short = sorted((days, later) for days, later in pairs if days and later and days != later)
    if not short:
        return None
    past = np.array([days for days, _ in short])
    steps = np.diff(past, append=past[-1])
    if short[0][1] < today + 3_650 and steps.max() > 365 * 50:
        return float(past[steps.argmax() + 1]), short[steps.argmax()][1]
    return float(past[0]), float(past[-1])


def span_of(numbers: NDArray[Any]) -> Span | None:
    """The least and the greatest finite number."""
    if not len(numbers):
        return None
    least, greatest = (np.minimum, np.maximum) if numbers.dtype.kind == "i" else (np.fmin, np.fmax)
    low, high = float(least.reduce(numbers)), float(greatest.reduce(numbers))
    return (
        (low, high) if math.isfinite(low) and math.isfinite(high) else span_of(numbers[np.isfinite(numbers)])
    )


def gap_codes(numbers: NDArray[Any], span: Span, only_negative: bool) -> list[float]:
    """The numbers such as -999 and 9999 that stand at an end of the column, far from all its others."""
    values = [] if GAP_CODES.isdisjoint(span) else np.unique(numbers[np.isfinite(numbers)]).tolist()
    usual = [value for value in values if value not in GAP_CODES]
    if len(usual) < 3:
        return []
    low, high = usual[0], usual[-1]
    floor = (0 if high < 100 else -9) if low >= 0 else low - (high - low)
    ceiling = math.inf if only_negative else max(high + 3 * (high - low), 2 * high)
    return [int(value) if value == int(value) else value for value in values if not floor <= value <= ceiling]


def twins_in(cells: Vector, numbers: Any) -> list[list[str]]:
    """The spellings of each number that is written with more and with fewer trailing zeros, such as 250.0."""
    found = index_texts(cells.whole(), len(cells) // 2) if isinstance(cells, Texts) else None
    numbers = numbers if found is None else numbers[found[1]]
    if (isinstance(cells, Texts) and found is None) or len(set(numbers.tolist())) == len(numbers):
        return []
    spellings = defaultdict(set)
    for value, number in zip(cells.indexed().values, numbers.tolist(), strict=True):
        if isinstance(value, str) and re.fullmatch(r" *\d+[.eE]\d+ *", value) and not math.isnan(number):
            spellings[number].add(value.strip().upper())
    return [sorted(texts, key=len) for texts in spellings.values() if len(texts) > 1]


def are_codes(twins: Sequence[Sequence[str]], cells: Indexed) -> bool:
    """Whether 250.0 and 250.00 are two codes. In measurements such twins are slips, or are the rule."""
    counts = Counter[str]()
    for value, count in zip(cells.values, cells.counts().tolist(), strict=True):
        counts[str(value).strip().upper()] += count
    places = len(twins[0][0].partition(".")[2])
    as_short = sum(len(text.partition(".")[2]) == places for text in counts)
    both_used = any(min(counts[a], counts[b]) >= max(2, (counts[a] + counts[b]) / 10) for a, b, *_ in twins)
    return len(counts) <= 11 or (both_used and 2 * len(twins) <= as_short and 2 * len(counts) <= len(cells))
