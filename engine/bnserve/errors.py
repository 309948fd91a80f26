"""The errors that bnserve raises, and the wording they share."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import islice

_LONGEST_QUOTE = 80
_MOST_NAMES = 10


class BnserveError(ValueError):
    """The input cannot be used. The message names the cause, and is fit to show to a user."""


class LimitError(BnserveError):
    """The input is past a stated limit of size."""


class BnserveWarning(UserWarning):
    """In Python, what the HTTP API lists under `warnings`."""


class Cancelled(Exception):
    """Stops work: a training run, when its progress callback raises it, or inference past its allowance."""


def warn(messages: Iterable[object], depth: int = 1) -> None:
    """Raise each as a `BnserveWarning` at the user's line, which is `depth` calls above the caller."""
    for message in messages:
        warnings.warn(str(message), BnserveWarning, stacklevel=depth + 2)


def printable(text: str) -> str:
    """A user's text on one line, with a space for each character that XML or a terminal cannot hold."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def quote(value: object) -> str:
    """Show a user's value in a message, cut to a readable length."""
    text = repr(str(value) if isinstance(value, str) else value)
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}..."


def quote_all(values: Iterable[object]) -> str:
    """Show the first few of a user's values, and count the rest."""
    rest = iter(values)
    shown = ", ".join(quote(value) for value in islice(rest, _MOST_NAMES))
    hidden = sum(1 for _ in rest)
    return f"{shown} and {hidden} more" if hidden else shown


def suggest(name: object, known: Iterable[str]) -> str:
    """End a message about an unknown name with the nearest known name, or else with the choices."""
    choices = {choice.casefold(): choice for choice in known}
    nearest = get_close_matches(str(name)[:_LONGEST_QUOTE].casefold(), choices, n=1)
    if nearest:
        return f"Did you mean {quote(choices[nearest[0]])}?"
    return f"Choose from {quote_all(choices.values())}." if choices else "There is none to choose from."
