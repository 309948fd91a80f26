"""The selective k-dependence classifier (Sahami 1996; Martínez, Webb, Chen and Zaidi 2016)."""

from dataclasses import dataclass

from bnserve.core.options import option
from bnserve.learning.control import Control
from bnserve.learning.counting.information import by_information, pair_gains
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.parameters.left_out import judged_sample, mean_log_loss, odds_of
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.results import Report
from bnserve.learning.search.k_tree import MOST_TABLE_CELLS, grow, prune
from bnserve.learning.structure import Structure, unconnected

MOST_FEATURES = 500
_MOST_CELLS = 2**22
_PAIRED_ROWS = 200_000
_LEFT_OUT_SCORES = 40_000


@dataclass(frozen=True)
class KdbOptions(TableOptions):
    k: int = option(5, "The most parents of a feature, besides the class.", at_least=0, at_most=12)
    select: bool = option(True, "Choose the numbers of parents and of features by leave-one-out.")


def learn(data: StateTable, options: KdbOptions, control: Control) -> Structure:
    order = by_information(data)[:MOST_FEATURES]
    ordered = data.select(order)
    paired = ordered.sample(_PAIRED_ROWS, control.rng(0))
    cells = min(MOST_TABLE_CELLS, _MOST_CELLS // max(len(order), 1))
    gains = pair_gains(
        paired, range(len(order)), ordered.target, control.part(0, 0.5), unbiased=True, most_cells=cells
    )
    families = grow(ordered, gains, options.k, cells)
    if options.select:
        control.report(0.6)
        sample = judged_sample(ordered, _LEFT_OUT_SCORES, control.rng(1))
        families, _ = prune(ordered, families, sample, lambda scores: mean_log_loss(odds_of(scores), sample))
    graph = unconnected(data) | {
        order[family.node]: (data.class_node, *(order[parent] for parent in family.parents))
        for family in families
    }
    k = max((len(parents) - 1 for parents in graph.values() if parents), default=0)
    return Structure(data, (graph,), Report({"k": k}))
