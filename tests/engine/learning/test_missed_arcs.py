from graphlib import TopologicalSorter

import numpy as np
import pandas as pd
import pytest

from bnserve.core.network import Variable
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.parameters.backoff import STRENGTHS, estimate, gain_of_last_parent
from bnserve.learning.search.missed_arcs import add_missed_arcs
from bnserve.learning.search.width import is_narrow
from bnserve.learning.structure import unconnected
from tests.engine.tables import fit

STATES = 4


def table_of(columns):
    """The code `STATES` is a gap."""
    variables = tuple(Variable(f"x{node}", tuple("abcd")) for node in range(len(columns)))
    codes = np.array(columns, np.uint8)
    return StateTable(variables, codes, np.maximum(codes.max(axis=1) + 1, STATES).astype(np.int64), None)


def grown(data, max_parents=4, most_cells=2**15):
    return add_missed_arcs(data, unconnected(data), max_parents, most_cells, Control())


@pytest.mark.parametrize("seed", range(5))
def test_the_gain_is_that_of_estimating_again_without_each_row(seed):
    counts = np.random.default_rng(seed).geometric(0.25, (3, 2, 4)) - 1

    def left_out(counts, strengths):
        total = 0.0
        for cell in zip(*counts.nonzero(), strict=True):
            others = counts.copy()
            others[cell] -= 1
            total += counts[cell] * np.log(estimate(others, counts.shape, None, strengths).table[cell])
        return total

    earlier = estimate(counts, counts.shape, None).strengths[:-1]
    best = max(left_out(counts, [*earlier, strength]) for strength in STRENGTHS)
    assert gain_of_last_parent(counts) == pytest.approx(best - left_out(counts.sum(axis=1), earlier))


@pytest.mark.parametrize("rows", [30, 300, 3000])
def test_columns_that_share_only_their_gaps_get_no_arc(rows):
    columns = np.random.default_rng(rows).integers(STATES, size=(20, rows))
    columns[:10, : rows // 3] = STATES
    assert not any(grown(table_of(columns)).values())


@pytest.mark.parametrize(("max_parents", "most_cells"), [(1, 2**15), (2, 2**15), (4, 400)])
def test_columns_that_all_go_together_stay_within_the_limits(max_parents, most_cells):
    random = np.random.default_rng(0)
    numbers = random.normal(size=2000) + random.normal(size=(12, 2000)) / 2
    data = table_of(np.digitize(numbers, [-0.7, 0, 0.7]))
    graph = grown(data, max_parents, most_cells)
    assert len(list(TopologicalSorter(graph).static_order())) == 12
    assert sum(map(len, graph.values())) >= 9
    assert max(map(len, graph.values())) <= max_parents
    assert is_narrow(data, graph, most_cells)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_model_knows_the_weaker_of_two_causes(seed):
    random, rows = np.random.default_rng(seed), 700
    ward, shift = random.integers(4, size=(2, rows))
    wait = 1.2 * ward + 0.5 * shift + random.normal(size=rows)
    table = pd.DataFrame({"ward": ward, "shift": shift}).astype(str)
    net = fit(table.assign(wait=wait, y=random.choice(["a", "b"], rows)), "y").network_
    first, last = (net.query({"shift": one}, targets=["wait"]).means["wait"] for one in "03")
    assert last - first == pytest.approx(1.5, abs=0.6)
