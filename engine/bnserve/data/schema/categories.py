"""The states of a categorical column: which spellings are one state, their order, and which are pooled."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from bnserve.core.column import Cell
from bnserve.core.kernels import Codes
from bnserve.core.limits import MAX_STATES
from bnserve.core.network import GAP_STATE
from bnserve.data.cells.lookup import translate
from bnserve.data.cells.meaning import Gaps, cell_text, folded, plain_form, text_of, to_cell
from bnserve.data.cells.numerals import is_code, plain_number
from bnserve.data.cells.vectors import Indexed, narrowest
from bnserve.data.schema.levels import used_codes

WIDE = 50
RAREST_STATE = 5
MOST_UNPOOLED = 1_000

_POOLED_STATE = "(other)"
_FEW_VALUES = 64
_FEWEST_LISTS = 6
_MOST_OPTIONS = 100
_MOST_CHARACTERS_KEPT = 4_000
_LETTER_CODE = re.compile(r"[^\W\d_]\d*|(?:([^\W\d_])\W?\1\W?)+")
_ANSWERS = frozenset("ynmft")


@dataclass(frozen=True, eq=False)
class States:
    """`positions` gives the state of each of a vector's values, or -1, and ends with a -1 for nulls."""

    names: tuple[str, ...]
    labels: tuple[Cell, ...]
    positions: Codes
    in_order: bool
    case_sensitive: bool = False
    clash: tuple[str, ...] = ()  # spellings that differ only in case, where the user has not said what to do
    pooled: tuple[str, ...] = ()

    def codes(self, vector: Indexed) -> Codes:
        dtype = narrowest(len(self.names))
        if self.in_order:
            return vector.codes.astype(dtype)
        if dtype is np.int32:
            return self.positions[vector.codes]
        return translate(vector.codes, self.positions.astype(np.int16)).astype(dtype, copy=False)

    def counts(self, vector: Indexed) -> list[int]:
        counts = np.bincount(self.positions[:-1] + 1, vector.counts(), len(self.names) + 1)
        return counts[1:].astype(np.int64).tolist()  # type: ignore[no-any-return]


def find_states(
    vector: Indexed, gaps: Gaps, case_sensitive: bool | None, order: Sequence[Any] = ()
) -> States:
    """States stand in the declared `order`, or else by number and then by the alphabet."""
    values = vector.values
    simple = not order and len(values) <= _FEW_VALUES and set(map(type, values)) in ({str}, {int}, {bool})
    if simple and sum(map(len, map(str, values))) <= _MOST_CHARACTERS_KEPT:
        states = _simple_states(gaps, case_sensitive, tuple(used_codes(vector.codes, len(values))), *values)
        if states is not None:
            return states
    return _states(values, vector.counts().tolist(), gaps, case_sensitive, order)


def pool_rare(states: States, counts: Sequence[int]) -> States:
    """Give the rare states of a wide column one state, the last."""
    by_count = sorted(range(len(counts)), key=lambda state: -counts[state])
    kept = sorted(state for state in by_count[:MOST_UNPOOLED] if counts[state] >= RAREST_STATE)
    if len(counts) - len(kept) < 2:
        return states
    merged = np.full(len(counts) + 1, len(kept), np.int32)
    merged[kept], merged[-1] = np.arange(len(kept)), -1
    name = _unlike(_POOLED_STATE, {name.casefold() for name in states.names})
    return States(
        (*(states.names[state] for state in kept), name),
        (*(states.labels[state] for state in kept), name),
        merged[states.positions],
        False,
        states.case_sensitive,
        states.clash,
        tuple(states.names[state] for state in sorted(by_count[len(kept) : MAX_STATES])),
    )


def options_in(text: str, separator: str) -> dict[str, str]:
    """The options that a cell such as `a;b` lists, by their folded names."""
    return {folded(option): option for option in map(str.strip, text.split(separator)) if option}


def find_options(names: Sequence[str]) -> tuple[str, list[str]] | None:
    """The separator and the options, if the states are short and long lists of fewer options than states."""
    for separator in ";|," if len(names) >= _FEWEST_LISTS else "":
        if 4 * sum(separator in name for name in names) >= len(names):
            lists = [options_in(name, separator) for name in names]
            options = {key: option for listed in lists for key, option in listed.items()}
            if len(set(map(len, lists))) > 1 and len(options) < min(len(names), _MOST_OPTIONS):
                return separator, sorted(options.values(), key=_order)
    return None


def state_name(text: str) -> str:
    """A value's name as a state. One that is spelt like the gap state gets a backslash."""
    return f"\\{text}" if text.lstrip("\\").casefold() == GAP_STATE else text


def number_in(text: str) -> float | None:
    """The number that a state's name spells, unless it is a code such as 007."""
    return None if is_code(text) else plain_number(text)


@lru_cache(maxsize=1024, typed=True)
def _simple_states(
    gaps: Gaps, case_sensitive: bool | None, used: tuple[bool, ...], *values: Any
) -> States | None:
    """The states, if no two values are one state: only then do their counts not matter."""
    if len({folded(str(to_cell(value))) for value in values}) < len(values):
        return None
    return _states(values, used, gaps, case_sensitive)


def _states(
    values: Sequence[Any],
    counts: Sequence[int],
    gaps: Gaps,
    case_sensitive: bool | None,
    order: Sequence[Any] = (),
) -> States:
    cells = [
        cell if count and (cell := to_cell(value)) not in gaps else None
        for value, count in zip(values, counts, strict=True)
    ]
    spellings = _spellings(cells)
    weights: dict[str, int] = defaultdict(int)
    labels: dict[str, Cell] = {}
    for position in sorted(range(len(cells)), key=lambda at: (-counts[at], repr(cells[at]))):
        if (cell := cells[position]) is not None:
            weights[spellings[position]] += counts[position]
            labels.setdefault(spellings[position], cell)
    alike = defaultdict(list)
    for spelling in sorted(weights, key=lambda spelling: (-weights[spelling], spelling)):
        alike[spelling.casefold()].append(spelling)
    clashes = [alike[key] for key in sorted(key for key, group in alike.items() if len(group) > 1)]
    sensitive = _case_matters(clashes, weights) if case_sensitive is None else case_sensitive
    groups = [[spelling] for spelling in weights] if sensitive else list(alike.values())
    ranks = {plain_form(cell_text(value) or ""): rank for rank, value in reversed(list(enumerate(order)))}
    groups.sort(key=lambda group: (ranks.get(group[0], len(order)), _order(group[0])))
    state_of = {spelling: state for state, group in enumerate(groups) for spelling in group}
    positions = [*(state_of.get(spelling, -1) for spelling in spellings), -1]
    return States(
        tuple(state_name(_name(labels[group[0]], group[0])) for group in groups),
        tuple(labels[group[0]] for group in groups),
        np.array(positions, np.int32),
        positions[:-1] == list(range(len(values))),
        sensitive,
        tuple(clashes[0]) if clashes and case_sensitive is None else (),
    )


def _name(label: Cell, spelling: str) -> str:
    return label if isinstance(label, str) else spelling


def _spellings(cells: Sequence[Cell | None]) -> list[str]:
    """Each cell as text. A number takes the spelling of the one string, if any, that stands for it."""
    spellings = ["" if cell is None else plain_form(text_of(cell)) for cell in cells]
    numbers = {cell: position for position, cell in enumerate(cells) if type(cell) in (int, float)}
    if numbers:
        strings = defaultdict(set)
        for cell in cells:
            if isinstance(cell, str):
                strings[number_in(cell)].add(cell)
        for position, cell in enumerate(cells):
            if type(cell) in (int, float) and len(strings.get(cell, ())) == 1:  # type: ignore[arg-type]
                (spellings[position],) = strings[cell]  # type: ignore[index]
    return spellings


def _case_matters(clashes: Sequence[Sequence[str]], weights: dict[str, int]) -> bool:
    """Case tells values apart if only codes differ by it, and too often for a slip of the hand."""
    if {group[0].casefold() for group in clashes} <= _ANSWERS or not all(map(_is_cased_code, clashes)):
        return False
    return any(weights[group[1]] >= 0.02 * weights[group[0]] for group in clashes)


def _is_cased_code(spellings: Sequence[str]) -> bool:
    """One letter (A, a), letters in pairs (AA, Aa, AaBb), or a short one with a late capital (mW, aB)."""
    if _LETTER_CODE.fullmatch(spellings[0].casefold()):
        return True
    late_capital = any(spelling[0].islower() and not spelling.islower() for spelling in spellings)
    return late_capital and len(spellings[0]) <= 3 and spellings[0].casefold() not in ("yes", "no")


def _order(spelling: str) -> tuple[bool, float, str, str]:
    number = plain_number(spelling)
    return number is None, number or 0.0, spelling.casefold(), spelling


def _unlike(name: str, taken: set[str]) -> str:
    while name in taken:
        name = f"({name})"
    return name
