"""A classifier that keeps only the class's Markov blanket, searched over orderings of the features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, inf

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.options import option
from bnserve.errors import BnserveError, quote
from bnserve.learning.control import Control
from bnserve.learning.counting.information import class_information
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.parameters.class_backoff import ClassFamily
from bnserve.learning.parameters.left_out import (
    MOST_COUNTED_ROWS,
    Singles,
    judged_sample,
    left_out_class,
    lucky_gain,
    mean_log_loss,
    odds_of,
)
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.results import Report
from bnserve.learning.search.blankets import Blanket, Placements
from bnserve.learning.search.named import check_known
from bnserve.learning.search.screening import most_informative
from bnserve.learning.search.width import narrow_graph
from bnserve.learning.structure import Structure

_SCORES_A_TRY = 2**16
_KEPT_SCORES = 2**25
_MOST_SWEEPS = 3
_DEFAULT_ORDERINGS = 12
_TRIES_A_FEATURE = 30
_MOST_SCORES = 1e8
# An arc between two features must gain this many nats over all the judged rows.
_ARC_COST = 2.0
_BACK_OFF_STRENGTH = 8.0


@dataclass(frozen=True)
class BlanketOptions(TableOptions):
    penalty: float = option(
        2.0, "What a feature must take off the log loss, in percent of the class's entropy.",
        at_least=0, at_most=100,
    )  # fmt: skip
    costs: dict[str, float] = option(dict, "Multiplies the penalty, by column. An unlisted column costs 1.")
    orderings: int | None = option(
        None, "How many orderings to try. By default, as many as are cheap.", at_least=1, at_most=100_000
    )
    max_parents: int = option(3, "The most parents of a child, the class included.", at_least=1, at_most=10)
    max_columns: int = option(
        100, "A wider table is cut to its most informative columns.", at_least=2, at_most=1_000
    )


def check(options: BlanketOptions, columns: Sequence[str], target: str | None) -> None:
    check_known("costs", options.costs, columns)
    for name, cost in options.costs.items():
        if not 0 <= cost <= 1e12:
            raise BnserveError(f"The cost of {quote(name)} must be from 0 to 1e12, not {cost:g}.")


def learn(data: StateTable, options: BlanketOptions, control: Control) -> Structure:
    counted, target = data.sample(MOST_COUNTED_ROWS, control.rng()), data.class_node
    nodes, warnings = most_informative(counted, options.max_columns, control)
    nodes.remove(target)
    search = _BlanketSearch(counted.select(nodes), options, len(data.features), control.part(0, 0.1))
    blanket, curve = search.run(options.orderings, control.part(0.1, 1))

    def ranked(parents: Sequence[int]) -> dict[int, float]:
        return {nodes[parent]: -place for place, parent in enumerate(parents)}

    strengths = {nodes[child]: {target: inf} | ranked(others) for child, others in blanket.children.items()}
    graph, narrowed = narrow_graph(data, strengths | {target: ranked(blanket.parents)}, control)
    loss = search.loss(blanket)
    added = {node: search.loss(blanket.without(node)) - loss for node in sorted(blanket.features)}
    roles = [
        {
            "feature": data.variables[nodes[node]].name,
            "role": blanket.role(node),
            "log_loss_added_without": added[node],
        }
        for node in sorted(added, key=lambda node: -added[node])
    ]
    metrics = {
        "compression": 1 - len(roles) / max(len(data.variables) - 1, 1),
        "left_out_log_loss": loss,
        "orderings": len(curve),
    }
    report = Report(metrics, {"best_penalised_loss": curve}, {"roles": roles}, (*warnings, *narrowed))
    return Structure(data, (graph,), report)


class _BlanketSearch:
    """The class is the last node of `data`. `rivals` is how many features there were to choose from."""

    def __init__(self, data: StateTable, options: BlanketOptions, rivals: int, control: Control) -> None:
        self._data, self._sample = data, judged_sample(data, _SCORES_A_TRY, control.rng(2))
        self._scores_a_try = max(self._sample.rows, ceil(self._sample.total)) * int(data.sizes[-1])
        self._placements = Placements(data, options.max_parents - 1, control)
        self._information = class_information(data)
        by_chance = lucky_gain(rivals, self._sample.total)
        price = options.penalty / 100 * self._information[-1]
        self._costs = [options.costs.get(each.name, 1) * price + by_chance for each in data.variables[:-1]]
        self._losses: dict[object, float] = {}
        self._factor = lru_cache(_KEPT_SCORES // self._scores_a_try)(self._left_out)

    def run(self, orderings: int | None, control: Control) -> tuple[Blanket, list[float]]:
        """The best blanket, and the least penalised loss after each ordering."""
        best, curve, random = Blanket(), list[float](), control.rng(1)
        count, most_tries = orderings or _DEFAULT_ORDERINGS, inf
        if orderings is None:
            most_tries = min(_TRIES_A_FEATURE * max(len(self._costs), 10), _MOST_SCORES / self._scores_a_try)
        worth: Floats = np.log(np.maximum(self._information[:-1] / self._costs, 1e-9)).round(9)
        for turn in range(count):
            if turn and (len(self._losses) > most_tries or control.out_of_time()):
                break
            # With this noise, each next feature is drawn with a chance proportional to its worth.
            order = np.argsort(-worth - random.gumbel(size=len(worth)) * (turn > 0), kind="stable")
            found = self._climb(order.tolist(), control.part(turn / count, (turn + 1) / count))
            best = min(best, found, key=self._penalised)
            curve.append(self._penalised(best))
        return best, curve

    def loss(self, blanket: Blanket) -> float:
        if (key := blanket.key) not in self._losses:
            scores = self._factor(self._data.class_node, blanket.parents).copy()
            for child, others in blanket.children.items():
                scores += self._factor(child, others)
            self._losses[key] = float(mean_log_loss(odds_of(scores), self._sample))
        return self._losses[key]

    def _climb(self, order: list[int], control: Control) -> Blanket:
        """Give each feature in turn its best place, until none moves."""
        blanket, unchanged = Blanket(), 0
        for turn, node in enumerate(order * _MOST_SWEEPS):
            control.report(turn / len(order) / _MOST_SWEEPS)
            if unchanged == len(order) or (blanket.features and control.out_of_time()):
                break
            best = min(blanket, *self._placements.of(node, blanket), key=self._penalised)
            blanket, unchanged = best, (unchanged + 1 if best is blanket else 0)
        return blanket

    def _penalised(self, blanket: Blanket) -> float:
        arcs = sum(map(len, blanket.children.values()))
        costs = sum([self._costs[node] for node in blanket.features]) + arcs * _ARC_COST / self._sample.total
        return round(self.loss(blanket) + float(costs), 6)

    def _left_out(self, node: int, parents: tuple[int, ...]) -> Singles:
        if node == self._data.target:
            return left_out_class(self._data, self._sample, parents)
        return ClassFamily.count(self._data, node, parents).left_out_score(self._sample, _BACK_OFF_STRENGTH)
