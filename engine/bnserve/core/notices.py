"""A warning as a value. It becomes a sentence only at the edge, so no code has to read its text."""

from collections.abc import Iterable
from dataclasses import dataclass

from bnserve.errors import quote_all

# Where a message shows its examples. `quote` escapes this character, so no user's text can pose as it.
EXAMPLES = "\0"


@dataclass(frozen=True)
class Notice:
    """Something that a user should know, and that does not stop the work.

    `code` names its kind. `message` may name columns and classes. Cells of rows go in `examples`, and nowhere
    else: a notice that has any is shown to the user, but never reaches MLflow or a log.
    """

    code: str
    message: str
    column: str | None = None
    examples: tuple[object, ...] = ()

    def __str__(self) -> str:
        return self.message.replace(EXAMPLES, quote_all(self.examples))


def distinct(notices: Iterable[Notice]) -> tuple[Notice, ...]:
    """The first of each code and column. Every block of a file brings the same ones again."""
    first: dict[tuple[str, str | None], Notice] = {}
    for notice in notices:
        first.setdefault((notice.code, notice.column), notice)
    return tuple(first.values())


def in_words(notices: Iterable[Notice]) -> tuple[str, ...]:
    return tuple(map(str, notices))
