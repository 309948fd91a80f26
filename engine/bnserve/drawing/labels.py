"""Users' text, made fit for a picture."""

import unicodedata

from bnserve.errors import printable

_NARROW = frozenset(" !'(),./:;I[]fijlrt|")
_WIDE = frozenset("%@MWmw")


def label_of(text: str, most_ems: float = 16) -> str:
    """One line that XML can hold. A long one loses its middle, as similar names often differ at the end."""
    line = printable(text)
    if ems_of(line) <= most_ems:
        return line
    head, tail = _start_of(line, most_ems * 0.6), _start_of(line[::-1], most_ems * 0.4 - 1)[::-1]
    return f"{head}…{tail}"


def ems_of(text: str) -> float:
    """A generous guess at the width, as only the reader's browser knows the font."""
    return sum(map(_ems_of_letter, text))


def _start_of(text: str, ems: float) -> str:
    for at, letter in enumerate(text):
        ems -= _ems_of_letter(letter)
        if ems < 0:
            return text[:at]
    return text


def _ems_of_letter(letter: str) -> float:
    if letter in _WIDE or unicodedata.east_asian_width(letter) in "WF":
        return 1.0
    return 0.35 if letter in _NARROW else 0.72 if letter.isupper() else 0.6
