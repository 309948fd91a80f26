"""Tree-augmented naive Bayes (Friedman, Geiger and Goldszmidt 1997)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bnserve.core.kernels import Floats, Ints
from bnserve.core.notices import Notice
from bnserve.core.options import option
from bnserve.learning.control import Control
from bnserve.learning.counting.information import MAX_PAIRED_NODES, by_information, pair_gains
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.results import Report
from bnserve.learning.structure import Structure, unconnected


@dataclass(frozen=True)
class TanOptions(TableOptions):
    score: Literal["cmi", "bdeu", "bic"] = option(
        "cmi", "cmi spans all features by conditional mutual information; the others keep only arcs that pay."
    )
    equivalent_rows: float = option(1.0, "The weight of BDeu's prior, in rows.", at_least=1e-6, at_most=1e9)


def learn(data: StateTable, options: TanOptions, control: Control) -> Structure:
    target, nodes = data.class_node, data.features
    warnings: tuple[Notice, ...] = ()
    graph = unconnected(data) | dict.fromkeys(nodes, (target,))
    if len(nodes) > MAX_PAIRED_NODES:
        nodes = by_information(data)[:MAX_PAIRED_NODES]
        warnings = (
            Notice(
                "screened_columns",
                f"Only the {MAX_PAIRED_NODES:,} most informative features were considered for the tree.",
            ),
        )

    prior = options.equivalent_rows if options.score == "bdeu" else 0.0
    gains = pair_gains(data, nodes, target, control, equivalent_rows=prior)
    if options.score == "bic":
        freedom = data.slots[nodes] - 1
        gains -= np.outer(freedom, freedom * data.slots[target] * np.log(max(data.total, 2)) / 2)
    parents, strengths = _spanning_forest(gains, -np.inf if options.score == "cmi" else 0.0)
    for node, parent in zip(nodes, parents.tolist(), strict=True):
        if parent >= 0:
            graph[node] = (target, nodes[parent])
    gain = float(strengths[parents >= 0].sum())
    return Structure(data, (graph,), Report({"score_gain": gain}, warnings=warnings))


def _spanning_forest(gains: Floats, floor: float) -> tuple[Ints, Floats]:
    """Prim's maximum spanning forest over the gains above a floor: each node's parent or -1, and its gain."""
    parents, strengths = np.full(len(gains), -1), np.full(len(gains), floor)
    waiting = np.arange(len(gains))
    while len(waiting):
        best = waiting[strengths[waiting].argmax()]
        waiting = waiting[waiting != best]
        closer = waiting[gains[best, waiting] > strengths[waiting]]
        parents[closer], strengths[closer] = best, gains[best, closer]
    return parents, strengths
