"""The decimal mark of a whole file, which settles numbers such as 1,234 where their column does not."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

from bnserve.core.column import Column, Decimals
from bnserve.data.cells.meaning import folded
from bnserve.data.cells.numerals import marks_shown, without_bound
from bnserve.data.files.headers import Grid

_ROWS_FOR_POINTS = 10


def decimal_mark(
    names: Sequence[str], rows: Grid, trained: Sequence[Column], separator: str | None = None
) -> Decimals | None:
    """The mark on which the first rows agree. Of the `trained` columns, only numeric ones have a say."""
    if not any("," in "".join(row) for row in rows):
        rows = rows[:_ROWS_FOR_POINTS]
    cells = dict(zip(map(folded, names), zip_longest(*rows, fillvalue=""), strict=False))
    if not trained:
        return _agreed(map(_marks, cells.values()))
    usual = {
        folded(column.name): "," if column.decimal in (",", "either") else "."
        for column in trained
        if column.kind == "numeric" and not column.dates
    }
    styles = set(usual.values())
    if len(styles) > 1:
        # Where training mixed the marks, a column that keeps its own says nothing of the others.
        return _agreed(_marks(cells.get(name, ())) - {mark} for name, mark in usual.items())
    shown = [_marks(cells.get(name, ())) for name in usual]
    # A few rows may show no mark. If they are separated as decimal commas call for, training's mark holds.
    return "," if styles == {","} and separator == ";" and not any(shown) else _agreed(shown)


def _marks(cells: Iterable[str]) -> set[Decimals | None]:
    numbers = (without_bound(cell) for cell in set(cells) if any(map(str.isdigit, cell[-3:])))
    return marks_shown(numbers) or set()


def _agreed(shown: Iterable[set[Decimals | None]]) -> Decimals | None:
    marks = {mark for of_column in shown for mark in of_column}
    return marks.pop() if len(marks) == 1 else None
