"""Numbers as people write them: 1.5, 1,5, 1,234.5, 1.234,5, 1 234, $12, (12) and 12%."""

import re
from collections.abc import Iterable

from bnserve.core.column import Decimals
from bnserve.errors import BnserveError, quote

PLAIN = r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:inf|infinity))"

_PLAIN = re.compile(PLAIN, re.ASCII)
# A leading zero, or more than a float holds, makes a code of a number.
_CODE = re.compile(r"0[0-9]|[0-9]{17,}$|[0-9]+[eE][0-9]{3,}$")
_SURE_POINT = re.compile(r"-?(?:0\.[0-9]+|[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,}))")
_BOUND = re.compile(r"(?:[<>]=?|[≤≥]) ?")
_POINT_CURRENCIES = ("$", "£", "¥", "₹")
_UNIT = re.compile("[$€£¥₹%\N{FULLWIDTH PERCENT SIGN}]")
_LONGEST = 400
_SAME_SIGNS = str.maketrans(
    {
        **{chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,+-%"},  # their full-width forms
        "\N{MINUS SIGN}": "-",
        "\N{NO-BREAK SPACE}": " ",
        "\N{NARROW NO-BREAK SPACE}": " ",
        "\N{THIN SPACE}": " ",
        "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    }
)
_DRESSED = re.compile(
    r"(?P<sign>[+-]?)(?:(?P<currency>[$€£¥₹]) ?(?P<late_sign>-?))?(?P<digits>[0-9.,' ]*[0-9])"
    r"(?P<power>[eE][+-]?[0-9]{1,3})?(?: ?(?P<unit>[$€£¥₹%]))?"
)


def _digits(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+"
    lakhs = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if thousands == "," else grouped
    return re.compile(rf"(?P<whole>[0-9]*|{grouped}|{lakhs})(?:[{decimal}](?P<fraction>[0-9]+))?")


_POINT, _COMMA = _digits(".", ","), _digits(",", ".")


class AmbiguousNumber(BnserveError):
    def __init__(self, text: str, beside: str | None = None) -> None:
        also = f", as the column also has {quote(beside)}" if beside else ""
        super().__init__(
            f"The {'comma' if ',' in text else 'point'} in {quote(text)} may be a decimal mark or a "
            f"thousands separator{also}. Give the file's decimal mark as `decimal`: ',' or '.'."
        )


def plain_number(text: str) -> float | None:
    return float(text) if _PLAIN.fullmatch(text) else None


def is_code(text: str) -> bool:
    return _CODE.match(text) is not None


def is_number(text: str) -> bool:
    return readings(text) != (None, None)


def is_ambiguous(text: str) -> bool:
    point, comma = readings(text)
    return point is not None and comma is not None and point != comma


def unit_of(text: str) -> str:
    """The currency or the percent sign of a number, if it has one."""
    return "" if (unit := _UNIT.search(text)) is None else unit[0].translate(_SAME_SIGNS)


def readings(text: str) -> tuple[float | None, float | None]:
    """What clean text is worth if the decimal mark is a point, and if it is a comma."""
    plain = plain_number(text)
    if len(text) > _LONGEST:
        return plain, None
    if plain is not None and ("." not in text or _SURE_POINT.fullmatch(text)):
        return plain, None if "." in text else plain
    text = text.translate(_SAME_SIGNS)
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    elif text.endswith("-"):  # as accounting programs write it
        text = f"-{text[:-1]}"
    dressed = _DRESSED.fullmatch(text)
    if dressed is None:
        return plain, None
    point, comma = _value(dressed, _POINT), _value(dressed, _COMMA)
    is_thousands = point is not None and "," in text and dressed["currency"] in _POINT_CURRENCIES
    return point, None if is_thousands else comma  # Nobody means a fraction by $1,234.


def parse_number(text: str, decimal: Decimals | None) -> float | None:
    """`decimal` settles only what the text leaves open, as in 1,234. Without it, 1.234 is a fraction."""
    if decimal not in (",", "neither") and (plain := plain_number(text)) is not None:
        return plain
    point, comma = readings(text)
    if point is None or comma is None or point == comma:
        return comma if point is None else point
    if decimal == "neither" or (decimal is None and "," in text):
        raise AmbiguousNumber(text)
    return comma if decimal == "," or (decimal == "either" and "," in text) else point


def without_bound(text: str) -> str:
    """The limit in a result such as <0.5; any other text as it is."""
    return text[sign.end() :] if (sign := _BOUND.match(text)) else text


def parse_bound(text: str, decimal: Decimals | None) -> float | None:
    """<0.5 and >200 lie a millionth beyond their limits, so they rank past every measured value."""
    limit = parse_number(without_bound(text), decimal)
    if limit is None or text[0] not in "<>" or text[1] == "=":
        return limit
    return float(f"{limit + (abs(limit) or 1) * (1e-6 if text[0] == '>' else -1e-6):.12g}")


def marks_shown(texts: Iterable[str]) -> set[Decimals]:
    """The decimal marks that some number among the texts can only have been written with."""
    pairs = map(readings, (text for text in texts if not text.isdigit()))
    return {"," if point is None else "." for point, comma in pairs if (point is None) != (comma is None)}


def _value(dressed: re.Match[str], digits: re.Pattern[str]) -> float | None:
    parts = digits.fullmatch(dressed["digits"])
    if parts is None or (dressed["power"] and not (parts["whole"] or "0").isdigit()):
        return None
    whole = re.sub("[^0-9]", "", parts["whole"])
    power = int((dressed["power"] or "e0")[1:]) - 2 * (dressed["unit"] == "%")
    return float(f"{dressed['late_sign'] or dressed['sign']}0{whole}.{parts['fraction'] or 0}e{power}")
