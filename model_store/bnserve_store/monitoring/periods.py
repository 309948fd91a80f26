"""Stretches of time, in seconds since 1970. Days and weeks are those of UTC, and a week starts on Monday."""

import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from bnserve.errors import BnserveError, quote

HOUR, DAY = 3600, 24 * 3600

Period = Literal["hour", "day", "week"]

_SECONDS = {"hour": HOUR, "day": DAY, "week": 7 * DAY}
_FIRST_MONDAY = 4 * DAY
_END_OF_TIME = 2.0**37
_AGO = re.compile(r"([0-9]{1,5})([hd])")


@dataclass(frozen=True)
class Span:
    """From `since`, up to but without `until`."""

    since: float = 0.0
    until: float = _END_OF_TIME

    @classmethod
    def of(cls, since: str | None, until: str | None) -> "Span":
        span = cls(_moment("since", since, 0.0), _moment("until", until, _END_OF_TIME))
        if span.since >= span.until:
            raise BnserveError("'since' must be earlier than 'until'.")
        return span


def period_start(seconds: Any, period: Period) -> Any:
    """For one moment, or an array of them."""
    return seconds - (seconds - _FIRST_MONDAY) % _SECONDS[period]


def _moment(name: str, text: str | None, usual: float) -> float:
    if text is None:
        return usual
    if ago := _AGO.fullmatch(text):
        return max(time.time() - int(ago[1]) * (HOUR if ago[2] == "h" else DAY), 0.0)
    try:
        moment = datetime.fromisoformat(text)
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        raise BnserveError(
            f"{quote(name)} must be a time such as 2027-01-31 or 2027-01-31T08:00:00Z, or an age such as 12h "
            f"or 30d, but got {quote(text)}."
        ) from None
    return min(max(seconds, 0.0), _END_OF_TIME)
