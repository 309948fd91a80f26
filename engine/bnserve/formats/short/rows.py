"""Tables by labelled rows, such as `yes, low: [0.1, 0.9]`, and the numbers in them."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bnserve.core.kernels import Floats
from bnserve.core.network import Variable
from bnserve.errors import LimitError, quote, quote_all
from bnserve.formats.draft import ROUNDED, Family, shape_of
from bnserve.formats.short.tree import Entry

ANY, OTHERWISE, REST = "any", "otherwise", "rest"

# Rows with `any` may overlap, but a short file must not be able to ask for endless work.
_MOST_PASSES = 40
_DECIMAL = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
_NUMBER = re.compile(rf"({_DECIMAL})\s*+(?:(%)|/\s*+({_DECIMAL}))?")
# A comma within brackets, as in the bin (0, 5], does not end a state.
_BRACKETED = r"[(\[][^()\[\]]*+[)\]]"
_STATE = re.compile(rf"(?:{_BRACKETED}|[^,])++")
_SAFE_IN_LABEL = re.compile(rf"(?:{_BRACKETED}|[^,()\[\]])++")

Index = tuple[int | slice, ...]


def read_number(entry: Entry) -> float:
    """Such as 0.25, 25% or 1/4."""
    if found := _NUMBER.fullmatch(entry.text().strip()):
        divisor = 100 if found[2] else float(found[3] or 1)
        if divisor and math.isfinite(number := float(found[1]) / divisor):
            return number
    raise entry.error(f"{quote(entry.value)} is not a number." if entry.value else "a number is missing.")


def read_probability(entry: Entry) -> float:
    if not 0 <= (number := read_number(entry)) <= 1 + ROUNDED:
        raise entry.error(f"a probability is from 0 to 1, and {quote(entry.value)} is not.")
    return number


def rest_of(total: float) -> float:
    """Rounded, so that the rest of 0.9 is 0.1 and not 0.09999999999999998."""
    return max(round(1 - total, 15), 0.0)


def positions_of(variable: Variable) -> dict[str, int]:
    return {state: at for at, state in enumerate(variable.states)}


def read_distribution(entry: Entry, states: Mapping[str, int]) -> Floats:
    """A list with a probability for each state, or a mapping that leaves out the impossible states."""
    if isinstance(entry.value, list):
        cells = dict(enumerate(entry.cells()))
        if len(cells) != len(states):
            raise entry.error(f"expected a number for each of {quote_all(states)}, but found {len(cells)}.")
    else:
        cells = {}
        for state, cell in entry.pairs(f"a list with a probability for each of {quote_all(states)}"):
            at = states[replace(cell, value=state).choice(states, "a state of the node")]
            cells[at] = cell.at(column=at)
    row, rests = np.zeros(len(states)), [at for at, cell in cells.items() if cell.value == REST]
    if len(rests) > 1:
        raise cells[rests[1]].error(f"only one state can take the {REST}.")
    for at, cell in cells.items():
        row[at] = 0 if cell.value == REST else read_probability(cell)
    row[rests] = rest_of(row.sum())
    if abs(row.sum() - 1) > ROUNDED:
        raise entry.error(f"the probabilities sum to {row.sum():.6g}, not 1.")
    return row


def read_rows(entry: Entry, parents: Family, width: int, read_row: Callable[[Entry], ArrayLike]) -> Floats:
    """A table with the axes `(*parents, width)`. The order of the rows never matters."""
    if not parents:
        return np.reshape(read_row(entry), width).astype(np.float64)
    # Each setting of the parents gets the number of one of the distinct rows.
    chosen, distinct = np.full(shape_of(parents), -1, np.int32), dict[bytes, int]()
    work, otherwise = _MOST_PASSES * width * chosen.size, []
    for index, row in _labelled(entry, parents, list(map(positions_of, parents)), ()):
        if (work := work - width - chosen[index or ...].size) < 0:
            raise LimitError(f"The rows of {quote(entry.place.node)} overlap too often. Use {ANY!r} less.")
        number = distinct.setdefault(np.asarray(read_row(row), np.float64).tobytes(), len(distinct))
        if not index:
            otherwise.append(number)
        elif ((chosen[index] >= 0) & (chosen[index] != number)).any():
            raise row.error(
                f"an earlier row gives other values for the same states. {OTHERWISE!r} takes the rest."
            )
        else:
            chosen[index] = number
    if otherwise:
        chosen[chosen < 0] = otherwise[0]
    if chosen.min() < 0:
        first = np.unravel_index(chosen.argmin(), chosen.shape)
        label = tuple(parent.states[state] for parent, state in zip(parents, first, strict=True))
        raise entry.at(row=label).error(f"this row is missing. Add it, or a row {OTHERWISE!r}.")
    return np.frombuffer(b"".join(distinct)).reshape(-1, width)[chosen]


def _labelled(
    entry: Entry, parents: Family, positions: Sequence[Mapping[str, int]], outer: Index
) -> Iterator[tuple[Index, Entry]]:
    """Each row and the settings that it covers, or () for `otherwise`. A label may go on in a nested one."""
    names = [parent.name for parent in parents]
    example = ", ".join(parent.states[0] for parent in parents[len(outer) :])
    wanted = (
        f"rows that are labelled by the states of {quote_all(names[len(outer) :])}, such as {quote(example)}"
    )
    for label, row in entry.pairs(wanted):
        is_state = label in positions[len(outer)]
        states = [label] if is_state else [state.strip() for state in _STATE.findall(label)]
        row = row.at(row=(*entry.place.row, *states))
        if label == OTHERWISE and not is_state and not outer:
            yield (), row
            continue
        if not 0 < len(states) <= len(parents) - len(outer):
            raise row.error(f"a label needs one state for each of {quote_all(names)}.")
        index = outer
        for state in states:
            known, name = positions[len(index)], names[len(index)]
            if state not in known and state != ANY:
                replace(row, value=state).choice(known, f"a state of {quote(name)}")
            index += (known.get(state, slice(None)),)
        yield from [(index, row)] if len(index) == len(parents) else _labelled(row, parents, positions, index)


def write_labelled(parents: Family, rows: Sequence[Any], usual: str | None = None) -> Any:
    """Labels are nested only where commas would be unclear. The rows that are `usual` become `otherwise`."""
    if not parents:
        return rows[0]
    usual = None if OTHERWISE in parents[0].states else usual
    states = (state for parent in parents for state in parent.states)
    is_flat = all(_SAFE_IN_LABEL.fullmatch(state) and state == state.strip() for state in states)
    labelled: dict[str, Any] = {}
    for setting, row in zip(product(*(parent.states for parent in parents)), rows, strict=True):
        if row != usual:
            *outer, last = (", ".join(setting),) if is_flat else setting
            inner = labelled
            for state in outer:
                inner = inner.setdefault(state, {})
            inner[last] = row
    return labelled if usual is None else labelled | {OTHERWISE: usual}
