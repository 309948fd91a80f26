"""What every format's reader is given, and what it gives back."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bnserve.core.column import Column
from bnserve.core.notices import Notice
from bnserve.data.blocks import Rows, Style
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

    def tell(self, code: str, message: str, *examples: object) -> None:
        """Adds a warning, unless there is one of its kind."""
        if all(notice.code != code for notice in self.warnings):
            self.warnings.append(Notice(code, message, examples=examples))

    @cached_property
    def expected(self) -> list[str]:
        return [column.name for column in self.columns if column.option is None]

    @cached_property
    def by_first_edition(self) -> bool:
        """Whether the model dates from before R's quotes, ARFF's date formats and periods were heeded."""
        return max((column.edition for column in self.columns), default=0) == 1


@dataclass(frozen=True, eq=False)
class Opened:
    """A file whose header has been read. `names` is None where each row brings its own.

    In a `typed` format, text was written as text on purpose. The columns in `nominal` are declared to be
    categories, with their order if they have one. `captions` stood below the names.
    """

    names: Sequence[str] | None
    parts: Iterator[Rows]
    typed: bool = False
    nominal: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    captions: Mapping[str, str] = field(default_factory=dict)
    style: Style = Style()


def block_rows(width: int) -> int:
    """How many rows of this many cells make a block."""
    return min(max(2_000_000 // max(width, 1), 500), 2**17)


def distinct_names(written: Iterable[str], request: ReadRequest) -> list[str]:
    """Clean names. An empty one becomes `unnamed_` and its position from 0; a repeated one gets a number."""
    cleaned = [clean(name) for name in written]
    check_shape(0, len(cleaned))
    if len(taken := set(cleaned)) == len(cleaned) and "" not in taken:
        return cleaned
    seen, names = Counter[str](), []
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
        request.tell(
            "repeated_names",
            f"Some column names are repeated, so the later columns are named {quote_all(renamed)}.",
        )
    return names
