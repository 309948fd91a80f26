"""Dates as people write them, as days since 1970 in UTC; and times of day and durations, as seconds."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime

import numpy as np

from bnserve.core.column import DateOrder
from bnserve.errors import BnserveError, quote

MICROSECONDS_A_DAY = 86_400e6
ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

_FIRST_YEAR = 1969
_EPOCH = date(1970, 1, 1).toordinal()
_SHORTEST, _LONGEST = 6, 60
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES.split(), 1) for length in (3, 4, None)
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = (
    r"(?:(?:t|,? +)(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<east>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?)?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_FORMS = [
    re.compile(_WEEKDAY + form + _TIME, re.ASCII)
    for form in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?|[a-z]{3})(?P=mark)(?P<day>\d\d?)",
        # With points, a short year needs two digits for each part, or version 1.2.10 would be a date.
        r"(?!\d\.\d+\.\d\d$|\d+\.\d\.\d\d$)(?P<first>\d\d?)(?P<mark>[-/.])(?P<next>\d\d?)(?P=mark)" + _YEAR,
        _DAY + r"\.?[-/ ]?(?P<month>[a-z]{3,9})\.?,?[-/ ]?" + _YEAR,
        r"(?P<month>[a-z]{3,9})\.?[- ]" + _DAY + r",?[- ]" + _YEAR,
    )
]

_CLOCK = re.compile(
    r"(-)?(?:(\d{1,6}) days?,? )?(\d{1,6}):([0-5]\d)(?::([0-5]\d))?(?:[.,](\d{1,9}))? ?([ap]m)?", re.ASCII
)
_SPELT = re.compile(r"(?:pt)?(?:(\d{1,6}) ?h ?)?(?:(\d{1,6}) ?m(?:in)? ?)?(?:(\d{1,6}) ?s)?", re.ASCII)


def ambiguity(texts: Sequence[str], orders: Iterable[str]) -> str:
    return (
        f"A date such as {' or '.join(map(quote, texts))} may be in the order "
        f"{' or '.join(map(quote, orders))}. Give `date_order`, or write dates as 2024-01-31."
    )


def readings(text: str, first_year: int = _FIRST_YEAR) -> dict[DateOrder, float]:
    """What clean text is worth in each order that makes it a date. Short years count from `first_year`."""
    text = (
        text.lower().replace("\N{NARROW NO-BREAK SPACE}", " ") if _SHORTEST <= len(text) <= _LONGEST else ""
    )
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None:
        return {}
    parts = match.groupdict()
    if "first" not in parts:
        days = _days(parts, parts["year"], parts["month"], parts["day"], first_year)
        return {} if days is None else dict.fromkeys(ORDERS, days)
    first, second, last = parts["first"], parts["next"], parts["year"]
    fields = [(last, second, first), (last, first, second), (first, second, last)]
    found = [
        _days(parts, *each, first_year) for each in fields[: 2 + (len(first) == len(second) == len(last))]
    ]
    return {order: days for order, days in zip(ORDERS, found, strict=False) if days is not None}


def parse_date(text: str, order: DateOrder | None, first_year: int = _FIRST_YEAR) -> float | None:
    """With an `order`, a date that only another order can read is no date: its neighbours are in doubt."""
    found = readings(text, first_year)
    if order is not None:
        return found.get(order)
    found.pop("ymd", None)
    if len(set(found.values())) > 1:
        raise BnserveError(ambiguity([text], found))
    return next(iter(found.values()), None)


def is_date(text: str) -> bool:
    return bool(readings(text))


def first_year(span: tuple[float, float] | None) -> int:
    """Where the century of two-digit years starts: around the `span`, with more room after than before."""
    if span is None:
        return _FIRST_YEAR
    low, high = (
        int(np.datetime64(math.floor(days), "D").astype("M8[Y]").astype(int)) + 1970 for days in span
    )
    return low - (99 - high + low) // 3 if high - low < 100 else high - 99


def parse_time(text: str, clock: str | None = "hours") -> float | None:
    """Seconds, from 07:14:00, 7:14 PM, 2 days 01:00:00 or 1h 30m. `clock` is the unit of 7 in 7:14."""
    text = text.lower().replace("\N{NARROW NO-BREAK SPACE}", " ")
    if (spelt := _SPELT.fullmatch(text)) and spelt.lastindex:
        return float(3600 * int(spelt[1] or 0) + 60 * int(spelt[2] or 0) + int(spelt[3] or 0))
    if (match := _CLOCK.fullmatch(text)) is None:
        return None
    minus, days, hours, minutes, seconds, fraction, half = match.groups("")
    if not seconds and (fraction or clock == "minutes"):
        hours, minutes, seconds = "0", hours, minutes
    hour = 24 * int(days or 0) + (int(hours) % 12 + 12 * (half == "pm") if half else int(hours))
    return float(f"{minus}{(hour * 60 + int(minutes)) * 60 + int(seconds or 0)}.{fraction}")


def date_text(days: float) -> str:
    moment = np.datetime64(round(days * MICROSECONDS_A_DAY), "us")
    return str(moment).removesuffix(".000000").removesuffix("T00:00:00")


def _days(parts: dict[str, str], year: str, month: str, day: str, first_year: int) -> float | None:
    full_year = int(year) if len(year) == 4 else first_year + (int(year) - first_year) % 100
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    try:
        days = datetime(full_year, int(_MONTHS.get(month, month)), int(day), hour).toordinal() - _EPOCH
    except ValueError:
        return None
    zone = int(parts["zone_hours"] or 0) * 60 + int(parts["zone_minutes"] or 0)
    minutes = (days * 24 + hour) * 60 + int(parts["minute"] or 0) - (-zone if parts["east"] == "-" else zone)
    microseconds = int((parts["fraction"] or "")[:6].ljust(6, "0"))
    return ((minutes * 60 + int(parts["second"] or 0)) * 10**6 + microseconds) / MICROSECONDS_A_DAY
