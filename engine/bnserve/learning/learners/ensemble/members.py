"""The ensemble's members: k-dependence classifiers, each with its own drawn order, cuts and parents.

They follow the ensemble of selective classifiers of Zhang, Petitjean and Buntine (2020).
"""

from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from bnserve.core.kernels import Floats, Ints
from bnserve.core.limits import MAX_TABLE_CELLS
from bnserve.core.network import Network
from bnserve.learning.control import Control
from bnserve.learning.counting.information import pair_gains
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.coarsening import coarsen, grid_counts
from bnserve.learning.discretize.cuts import drawn_positions
from bnserve.learning.learners.ensemble.bags import BAGS, Bag, Bagging
from bnserve.learning.parameters.class_backoff import ClassFamily
from bnserve.learning.parameters.counted import network_of, state_shares
from bnserve.learning.parameters.left_out import Singles, mean_over_rows, odds_of, of_true_class
from bnserve.learning.search.k_tree import MOST_TABLE_CELLS, grow, prune

MOST_FEATURES = 100
# The least and the most depth of cutting, taken in turn. Coarse members afford more parents.
_CUT_DEPTHS = ((2, 2), (2, 3), (3, 6), (2, 6), (1, 2), (3, 3), (2, 6))
# In the tables of all the members together: 8 MB, unless there are very many classes or members.
_MOST_CELLS = 2**20
_MOST_CELLS_A_CLASS = 2**15
_USUAL_MEMBERS = 16
_PARENT_NOISE = 0.7
_CELLS_A_ROW = 4
_PAIRED_ROWS = 10_000
_PRUNING_ROWS = 1_000
_PRUNING_SCORES = 10_000
# Members are pooled at about this power, so they are judged at it.
_SOFTENING = np.float32(0.7)


@dataclass(frozen=True, eq=False)
class DrawnMembers:
    """Each member makes its choices on one bag. Its tables in `networks` count all the rows.

    `on_bags[bag]` has that bag's members again, counted on the bag alone. `left_out[bag, class, row]` is
    their mean log P(features | class) for the scored rows, each row being taken out of the counts.
    """

    networks: list[Network]
    on_bags: list[list[Network]]
    left_out: Singles


def draw_members(bagging: Bagging, members: int, most_parents: int, control: Control) -> DrawnMembers:
    classes, count = int(bagging.data.sizes[bagging.data.class_node]), min(BAGS, members)
    most_cells = max(_MOST_CELLS, _MOST_CELLS_A_CLASS * classes) // min(members, _USUAL_MEMBERS)
    most_cells = min(most_cells, MAX_TABLE_CELLS // members)

    def draw_bag(bag: int) -> list[tuple[Network, Network, Singles]]:
        numbers, drawn = range(bag, members, count), []
        for turn, number in enumerate(numbers):
            if number and control.out_of_time():
                break
            control.report((bag + turn / len(numbers)) / count)
            drawn.append(
                _draw_member(
                    bagging.bags[bag], number, bagging.scored_rows, most_parents, most_cells, control.seed
                )
            )
        return drawn

    filled = list(takewhile(bool, control.map(draw_bag, range(count))))
    return DrawnMembers(
        [network for drawn in filled for network, _, _ in drawn],
        [[network for _, network, _ in drawn] for drawn in filled],
        np.array([np.mean([scores for _, _, scores in drawn], axis=0) for drawn in filled]),
    )


def _draw_member(
    bag: Bag, number: int, scored_rows: Ints, most_parents: int, most_cells: int, seed: int
) -> tuple[Network, Network, Singles]:
    """A network counted on all rows, the same counted on the bag, and its left-out scores."""
    control = Control(seed)
    rng = control.rng(1, number)
    data = _draw_states(bag, _CUT_DEPTHS[number % len(_CUT_DEPTHS)], most_cells, rng)
    count, classes = data.class_node, int(data.sizes[-1])

    cells = min(
        MOST_TABLE_CELLS, most_cells // max(count, 1), max(int(_CELLS_A_ROW * data.total), 64 * classes)
    )
    inside = data.take(bag.rows)
    paired = inside.sample(_PAIRED_ROWS, rng)
    gains = pair_gains(paired, range(count), count, control, unbiased=True, most_cells=cells)
    gains *= np.exp(rng.normal(scale=_PARENT_NOISE, size=gains.shape))
    families = grow(data, gains, most_parents, cells)

    sample = inside.sample(min(_PRUNING_ROWS, max(_PRUNING_SCORES // classes, 100)), rng)
    families, strength = prune(data, families, sample, lambda scores: _squared_error(scores, sample))
    recounted = [ClassFamily.count(inside, family.node, family.parents.tolist()) for family in families]
    scores = _scores(data.take(scored_rows), families, strength)
    return _network(data, families, strength), _network(inside, recounted, strength), scores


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


def _squared_error(scores: Singles, sample: StateTable) -> Floats:
    """The mean over the rows, less a constant."""
    odds = odds_of(scores * _SOFTENING)
    totals, truth = odds.sum(axis=-2), of_true_class(odds, sample)
    squares = np.einsum("...cr,...cr->...r", odds, odds)
    return mean_over_rows((squares / totals - 2 * truth) / totals, sample)


def _network(data: StateTable, families: list[ClassFamily], strength: float) -> Network:
    graph = {family.node: (data.class_node, *family.parents.tolist()) for family in families}
    tables = [*(family.table(strength) for family in families), state_shares(data, data.class_node)]
    return network_of(data, graph | {data.class_node: ()}, tables)


def _scores(rows: StateTable, families: list[ClassFamily], strength: float) -> Singles:
    scores = np.zeros((1, 1, rows.sizes[rows.class_node], rows.rows), np.float32)
    for family in families:
        family.add_left_out(scores, rows, np.array([strength]))
    return np.asarray(scores[0, 0])
