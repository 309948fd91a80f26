"""The location and the spread of the target for whole rows."""

from collections.abc import Sequence

import numpy as np

from bnserve.core.kernels import Codes, Floats, Ints, kernel, starts_of, subkernel
from bnserve.core.response import NO_CUT, Steps, Surface

# So many rows are taken through all the steps together. Below the second number, each goes on its own.
_CHUNK, _FEW_ROWS = 256, 8
# The location is in standard deviations, and this many ranks make one.
_RANKS_A_UNIT = 32.0


class SurfaceScorer:
    """The mean of some surfaces, on int16 `codes[feature, row]` that have no gaps."""

    def __init__(self, surfaces: Sequence[Surface], sizes: Sequence[int]) -> None:
        self.cost = sum(len(sizes) + len(one.location.tables) + len(one.spread.tables) for one in surfaces)
        self._compiled = (
            starts_of(sizes),
            np.mean([one.effects for one in surfaces], axis=0),
            np.array([one.ranks for one in surfaces], np.uint8),
            *_end_to_end([one.location for one in surfaces]),
            *_end_to_end([one.spread for one in surfaces]),
        )

    def __call__(self, codes: Codes) -> tuple[Floats, Floats]:
        """Each row's location and spread."""
        return _evaluate(codes, *self._compiled)


def _end_to_end(stacks: Sequence[Steps]) -> tuple[Ints, Codes, Floats]:
    cuts = np.concatenate([one.cuts for one in stacks]).astype(np.uint32)
    tables = np.concatenate([one.tables for one in stacks]) / len(stacks)
    return starts_of(len(one.tables) for one in stacks), cuts, tables


@kernel
def fill_location_ranks(location: Floats, ranks: Codes) -> None:
    for row in range(len(location)):
        ranks[row] = min(max(NO_CUT / 2 + _RANKS_A_UNIT * location[row], 0), NO_CUT)


@kernel
def _evaluate(
    codes: Codes,
    state_starts: Ints,
    effects: Floats,
    ranks: Codes,  # [surface, state]
    starts: Ints,  # [surface] its first step of location
    cuts: Codes,
    tables: Floats,
    spread_starts: Ints,
    spread_cuts: Codes,
    spread_tables: Floats,
) -> tuple[Floats, Floats]:
    (features, rows), surfaces = codes.shape, len(ranks)
    locations, spreads, width = np.zeros(rows), np.zeros(rows), min(rows, _CHUNK)
    inputs, cells = np.empty((surfaces, features + 1, width), np.uint8), np.empty(width, np.uint8)
    for first in range(0, rows, _CHUNK):
        location, spread = locations[first : first + _CHUNK], spreads[first : first + _CHUNK]
        for feature in range(features):
            for row in range(len(location)):
                state = np.uint64(state_starts[feature] + codes[feature, first + row])
                location[row] += effects[state]
                for surface in range(surfaces):
                    inputs[surface, feature, row] = ranks[surface, state]
        for surface in range(surfaces):
            own = slice(starts[surface], starts[surface + 1])
            _add_steps(inputs[surface], cuts[own], tables[own], cells, location)
        for surface in range(surfaces):
            own = slice(spread_starts[surface], spread_starts[surface + 1])
            fill_location_ranks(location, inputs[surface, features])
            _add_steps(inputs[surface], spread_cuts[own], spread_tables[own], cells, spread)
        for row in range(len(spread)):
            spread[row] = np.exp(spread[row])
    return locations, spreads


@subkernel
def _add_steps(inputs: Codes, cuts: Codes, tables: Floats, cells: Codes, totals: Floats) -> None:
    if len(totals) < _FEW_ROWS:
        for row in range(len(totals)):
            total = totals[row]
            for step in range(len(tables)):
                cell = 0
                for level in range(cuts.shape[1]):
                    cell |= (inputs[cuts[step, level, 0], row] > cuts[step, level, 1]) << level
                total += tables[step, np.uint8(cell)]
            totals[row] = total
        return
    for step in range(len(tables)):
        for row in range(len(totals)):
            cells[row] = 0
        for level in range(cuts.shape[1]):
            line, cut = inputs[cuts[step, level, 0]], np.uint8(cuts[step, level, 1])
            bit = np.uint8(1 << level)
            for row in range(len(totals)):
                cells[row] |= bit if line[row] > cut else np.uint8(0)
        for row in range(len(totals)):
            totals[row] += tables[step, cells[row]]
