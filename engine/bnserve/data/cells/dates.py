"""Dates as people write them, as days since 1970. A time with a zone is taken in UTC."""

import re
from datetime import date, datetime

import numpy as np

from bnserve.core.column import DateOrder
from bnserve.core.notices import EXAMPLES
from bnserve.errors import BnserveError, quote

MICROSECONDS_A_DAY = 86_400e6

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


AMBIGUOUS = (
    f"The date {EXAMPLES} may start with the day or with the month. "
    "Give `date_order` as 'dmy' or 'mdy', or write dates as 2024-01-31."
)


class AmbiguousDate(BnserveError):
    def __init__(self, text: str) -> None:
        super().__init__(AMBIGUOUS.replace(EXAMPLES, quote(text)))


def readings(text: str) -> tuple[float | None, float | None]:
    """What clean text is worth if the day comes before the month, and if it comes after."""
    if not _SHORTEST <= len(text) <= _LONGEST:
        return None, None
    text = text.lower().replace("\N{NARROW NO-BREAK SPACE}", " ")
    match = next(filter(None, (form.fullmatch(text) for form in _FORMS)), None)
    if match is None:
        return None, None
    parts = match.groupdict()
    if "first" in parts:
        first, second = int(parts["first"]), int(parts["next"])
        return _days(parts, second, first), _days(parts, first, second)
    month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.get(parts["month"], 0)
    days = _days(parts, month, int(parts["day"]))
    return days, days


def parse_date(text: str, order: DateOrder | None) -> float | None:
    """With an `order`, a date that only the other order can read is no date: its neighbours are in doubt."""
    day_first, month_first = readings(text)
    if order is not None:
        return day_first if order == "dmy" else month_first
    if day_first is None or month_first is None or day_first == month_first:
        return month_first if day_first is None else day_first
    raise AmbiguousDate(text)


def is_date(text: str) -> bool:
    return readings(text) != (None, None)


def date_text(days: float) -> str:
    moment = np.datetime64(round(days * MICROSECONDS_A_DAY), "us")
    return str(moment).removesuffix(".000000").removesuffix("T00:00:00")


def _days(parts: dict[str, str], month: int, day: int) -> float | None:
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    try:
        days = datetime(year, month, day, hour).toordinal() - _EPOCH
    except ValueError:
        return None
    zone = int(parts["zone_hours"] or 0) * 60 + int(parts["zone_minutes"] or 0)
    minutes = (days * 24 + hour) * 60 + int(parts["minute"] or 0) - (-zone if parts["east"] == "-" else zone)
    microseconds = int((parts["fraction"] or "")[:6].ljust(6, "0"))
    return ((minutes * 60 + int(parts["second"] or 0)) * 10**6 + microseconds) / MICROSECONDS_A_DAY
