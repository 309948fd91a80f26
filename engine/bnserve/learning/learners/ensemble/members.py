"""One network of the ensemble, with its own drawn order of features, cuts and parents."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bnserve.core.kernels import Floats, Ints
from bnserve.core.network import Network
from bnserve.learning.control import Control
from bnserve.learning.counting.information import class_information, pair_gains
from bnserve.learning.counting.state_table import StateTable, some_rows
from bnserve.learning.discretize.coarsening import coarsen, grid_counts
from bnserve.learning.discretize.cuts import drawn_positions, mdl_positions
from bnserve.learning.parameters.class_backoff import ClassFamily
from bnserve.learning.parameters.counted import network_of, state_shares
from bnserve.learning.parameters.left_out import Singles, odds_of, of_true_class
from bnserve.learning.search.k_tree import MOST_TABLE_CELLS, grow, prune

MOST_FEATURES = 100
# The least and the most depth of cutting, taken in turn. Coarse members afford more parents.
_CUT_DEPTHS = ((2, 2), (2, 3), (3, 6), (2, 6), (1, 2), (3, 3), (2, 6))
_PARENT_NOISE = 0.7
_CELLS_A_ROW = 4
_PAIRED_ROWS = 10_000
_PRUNING_ROWS = 1_000
_PRUNING_SCORES = 10_000
# Members are pooled at about this power, so they are judged at it.
_SOFTENING = np.float32(0.7)


@dataclass(frozen=True, eq=False)
class Bag:
    """The rows on which some members make their choices. Their tables count all the rows."""

    data: StateTable
    rows: Ints

    @cached_property
    def states(self) -> StateTable:
        return self.data.take(self.rows)

    def some(self, most: int, rng: np.random.Generator) -> Ints:
        return self.rows[some_rows(len(self.rows), most, rng)]

    @cached_property
    def information(self) -> Floats:
        """What each of the table's `features` says about the class, above zero."""
        positions = {node: mdl_positions(grid_counts(self.states, node))[0] for node in self.data.adjustable}
        binned = coarsen(self.states, positions)
        return np.maximum(class_information(binned, unbiased=True)[self.data.features], 0) + 1e-4


def draw_member(
    bag: Bag, number: int, scored_rows: Ints, most_parents: int, most_cells: int, seed: int
) -> tuple[Network, Singles]:
    """A network, and its log P(features | class) as `[class, row]`, each scored row being left out."""
    control = Control(seed)
    rng = control.rng(1, number)
    data = _draw_states(bag, _CUT_DEPTHS[number % len(_CUT_DEPTHS)], most_cells, rng)
    count, classes = data.class_node, int(data.sizes[-1])

    cells = min(MOST_TABLE_CELLS, most_cells // max(count, 1), max(_CELLS_A_ROW * data.rows, 64 * classes))
    paired = data.take(bag.some(_PAIRED_ROWS, rng))
    gains = pair_gains(paired, range(count), count, control, unbiased=True, most_cells=cells)
    gains *= np.exp(rng.normal(scale=_PARENT_NOISE, size=gains.shape))
    families = grow(data, gains, most_parents, cells)

    sample = data.take(bag.some(min(_PRUNING_ROWS, max(_PRUNING_SCORES // classes, 100)), rng))
    families, strength = prune(data, families, sample, lambda scores: _squared_error(scores, sample))
    return _network(data, families, strength), _scores(data.take(scored_rows), families, strength)


def _draw_states(bag: Bag, depths: tuple[int, int], most_cells: int, rng: np.random.Generator) -> StateTable:
    """The features in an order drawn by information, on drawn cuts; as many as fit."""
    data = bag.data
    ranks = np.argsort(-np.log(bag.information) - rng.gumbel(size=len(data.features)))
    order: list[int] = []
    positions, room = {}, most_cells // int(data.sizes[data.class_node])
    for node in [data.features[rank] for rank in ranks[:MOST_FEATURES]]:
        on_grid = node in data.adjustable
        cuts = drawn_positions(grid_counts(bag.states, node), rng, *depths) if on_grid else None
        room -= int(data.slots[node]) if cuts is None else len(cuts) + 2
        if room < 0 and order:
            break
        if cuts is not None:
            positions[len(order)] = cuts
        order.append(node)
    return coarsen(data.select(order), positions)


def _squared_error(scores: Singles, sample: StateTable) -> Singles:
    """Summed over the rows, less a constant."""
    odds = odds_of(scores * _SOFTENING)
    totals, truth = odds.sum(axis=-2), of_true_class(odds, sample.codes[sample.class_node])
    squares = np.einsum("...cr,...cr->...r", odds, odds)
    return np.asarray(((squares / totals - 2 * truth) / totals).sum(axis=-1))


def _network(data: StateTable, families: list[ClassFamily], strength: float) -> Network:
    graph = {family.node: (data.class_node, *family.parents.tolist()) for family in families}
    tables = [*(family.table(strength) for family in families), state_shares(data, data.class_node)]
    return network_of(data, graph | {data.class_node: ()}, tables)


def _scores(rows: StateTable, families: list[ClassFamily], strength: float) -> Singles:
    scores = np.zeros((1, 1, rows.sizes[rows.class_node], rows.rows), np.float32)
    for family in families:
        family.add_left_out(scores, rows, np.array([strength]))
    return np.asarray(scores[0, 0])
