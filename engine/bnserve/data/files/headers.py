"""Whether a row is a header, judged by how its cells compare with those below."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from bnserve.data.cells import dates, numerals
from bnserve.data.cells.meaning import gaps_of

Row = Sequence[str]
Grid = Sequence[Row]

_COLUMNS_COMPARED = 50
_VALUES_COMPARED = 10
_GAPS = gaps_of(None, True)


@dataclass
class Votes:
    """In how many columns a row's cell stands in each relation to the cells below it."""

    text_over_numbers: int = 0
    number_over_numbers: int = 0
    new_text: int = 0  # above other values that repeat
    recurring_text: int = 0

    @property
    def in_favour(self) -> int:
        return self.text_over_numbers + self.new_text

    @property
    def against(self) -> int:
        return self.number_over_numbers + self.recurring_text


def is_header(row: Row, below: Grid) -> bool:
    """Whether the row names the columns below it. In doubt it does, as most tables have a header."""
    if counts_columns(row):
        return True
    votes = compare(row, below)
    if votes.text_over_numbers:
        return not votes.recurring_text or votes.in_favour > votes.against
    if votes.number_over_numbers:
        return not votes.recurring_text and _rises_like_names(row, votes)
    if votes.recurring_text <= votes.new_text:
        return True
    return distinct_cells(row) == filled_cells(row) and (votes.recurring_text < 2 or votes.new_text > 0)


def is_caption(row: Row, below: Grid) -> bool:
    """Whether a row under the header holds units or a survey's questions: no cell is like those below it."""
    if len(below) < 2 or any(_like_a_value(cell, under) for cell, under in zip(row, below[0], strict=False)):
        return False
    votes, words = compare(row, below), [cell for cell in row if cell and cell not in _GAPS]
    lone = len(row) > 2 and votes.text_over_numbers == len(words) == 1
    asks = votes.in_favour > 1 and any(word.endswith("?") for word in words)
    return (lone or asks or votes.text_over_numbers > 1) and not votes.against


def _like_a_value(cell: str, under: str) -> bool:
    """As 12..5 above a number, or p1 above p2."""
    same_stem = cell.rstrip("0123456789") == under.rstrip("0123456789") != cell
    return same_stem or (is_quantity(under) and re.fullmatch(r"[<>\d][^/]*", cell) is not None)


def is_dashes(row: Row) -> bool:
    """Units of numbers that have none, or else a row of gaps."""
    return set(row) == {"", "-"} and row.count("-") > 1


def is_ruled_line(row: Row) -> bool:
    """What SQL clients and Markdown draw under the header."""
    return any("---" in cell for cell in row) and not "".join(row).strip("-+:| ")


def compare(row: Row, below: Grid) -> Votes:
    """Of a wide table it takes some columns, and always the last, which is often the class."""
    votes, step = Votes(), 1 + len(row) // _COLUMNS_COMPARED
    for at in filter(row.__getitem__, range(len(row) - 1, -1, -step)):
        cell, under = (
            row[at],
            Counter(cells[at].casefold() for cells in below if at < len(cells) and cells[at]),
        )
        values = list(islice((value for value in under if value not in _GAPS), _VALUES_COMPARED))
        over_numbers = bool(values) and 5 * sum(map(is_quantity, values)) >= 4 * len(values)
        if over_numbers and is_quantity(cell):
            votes.number_over_numbers += 1
        elif cell.casefold() in under:
            votes.recurring_text += 1
        elif cell not in _GAPS:
            votes.text_over_numbers += over_numbers
            votes.new_text += not over_numbers and under.total() >= max(4, 2 * len(under))
    return votes


def counts_columns(row: Row) -> bool:
    """Whether it is 0, 1, 2 and so on: the header that pandas writes for an array."""
    names = row[1:] if row and not row[0] else row
    return len(row) > 2 and all(name == str(position) for position, name in enumerate(names))


def filled_cells(row: Row) -> int:
    return sum(map(bool, row))


def distinct_cells(row: Row) -> int:
    return len(set(row) - {""})


def is_quantity(text: str) -> bool:
    return numerals.is_number(text) or dates.is_date(text)


def _rises_like_names(row: Row, votes: Votes) -> bool:
    """Years and wavelengths as names rise from column to column, in even steps or beside other names."""
    numbers = [number for cell in row if (number := numerals.plain_number(cell)) is not None]
    steps = {round(high - low, 6) for low, high in pairwise(numbers)}
    evenly = len(steps) == 1 and (len(numbers) > 4 or (steps == {1} and 1900 <= numbers[0] <= 2100))
    return min(steps, default=0) > 0 and (votes.new_text > 0 or evenly)
