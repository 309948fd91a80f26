"""What every format's reader is given, and what it gives back."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from bnserve.core.column import Column, Decimals
from bnserve.core.notices import Notice
from bnserve.data.blocks import Rows
from bnserve.data.cells.meaning import clean
from bnserve.data.limits import check_shape
from bnserve.data.options import ReadOptions
from bnserve.errors import quote_all


@dataclass(frozen=True)
class ReadRequest:
    """With `scoring`, a row of empty cells counts as a row. `columns` are those of the training table."""

    options: ReadOptions
    scoring: bool = False
    columns: Sequence[Column] = ()
    target: str | None = None
    warnings: list[Notice] = field(default_factory=list)

    @cached_property
    def expected(self) -> list[str]:
        return [column.name for column in self.columns]


@dataclass(frozen=True, eq=False)
class Opened:
    """A file whose header has been read. `names` is None where each row brings its own.

    In a `typed` format, text was written as text on purpose. The columns in `nominal` are declared to be
    categories. `decimal` is the mark that the first rows show, and `separator` that between cells.
    """

    names: Sequence[str] | None
    parts: Iterator[Rows]
    typed: bool = False
    nominal: frozenset[str] = frozenset()
    decimal: Decimals | None = None
    separator: str | None = None


def block_rows(width: int) -> int:
    """How many rows of this many cells make a block."""
    return min(max(2_000_000 // max(width, 1), 500), 2**17)


def distinct_names(written: Iterable[str], warnings: list[Notice]) -> list[str]:
    """Clean names. An empty one becomes `unnamed_` and its position from 0; a repeated one gets a number."""
    cleaned = [clean(name) for name in written]
    check_shape(0, len(cleaned))
    taken, seen, names = set(cleaned), Counter[str](), []
    for position, given in enumerate(cleaned):
        name = stem = given or f"unnamed_{position}"
        seen[stem] += 1
        if seen[stem] > 1 or not given:
            seen[stem] -= seen[stem] > 1
            while name in taken:
                seen[stem] += 1
                name = f"{stem}_{seen[stem]}"
            taken.add(name)
        names.append(name)
    if renamed := [name for name, given in zip(names, cleaned, strict=True) if given and name != given]:
        warnings.append(
            Notice(
                "repeated_names",
                f"Some column names are repeated, so the later columns are named {quote_all(renamed)}.",
            )
        )
    return names
