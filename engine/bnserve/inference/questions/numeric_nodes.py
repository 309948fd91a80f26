"""The nodes whose states stand for numbers: those with cuts, and those whose states are named by numbers."""

from functools import cached_property, lru_cache
from math import isfinite, isnan
from typing import Any, NamedTuple

import numpy as np

from bnserve.core.bin_values import MEAN, atoms
from bnserve.core.column import Column
from bnserve.core.kernels import Codes, Floats, Ints
from bnserve.core.model import Model
from bnserve.core.network import Variable
from bnserve.data.schema.categories import number_in
from bnserve.errors import BnserveError
from bnserve.inference.amounts import Amounts, NumberLine, NumberLines, Points
from bnserve.inference.evidence import Columns

_REMEMBERED_TARGETS = 32


class NumericNode(NamedTuple):
    """`states` are the node's for the bins of the `line` in turn. A gap state is not among them."""

    line: NumberLine
    states: Ints
    column: Column | None


class _Group(NamedTuple):
    nodes: list[int]
    lines: NumberLines
    places: Ints


class NumericNodes:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._group = lru_cache(_REMEMBERED_TARGETS)(self._new_group)

    @cached_property
    def by_node(self) -> dict[int, NumericNode]:
        model, found = self._model, {}
        columns = {column.name: column for column in model.columns}
        for node, variable in enumerate(model.variables):
            column = columns.get(variable.name)
            if variable.cuts is not None:
                line = NumberLine.of_column(model, variable.name, column)
                found[node] = NumericNode(line, np.arange(len(line.values)), column)
            elif (values := model.bin_values.get(variable.name, _named_values(variable))) is not None:
                order = values[:, MEAN].argsort(kind="stable")
                found[node] = NumericNode(NumberLine(values[order], not (values % 1).any()), order, None)
        return found

    def amounts(
        self, columns: Columns, posteriors: Floats, quantiles: Points | None, above: Points | None
    ) -> tuple[list[int], Amounts] | None:
        """The numeric nodes among the `columns`, and for each row in turn the amounts of each.

        A node with a gap state is answered given that it has a value.
        """
        group = self._group(columns.nodes) if self.by_node else None
        if group is not None:
            return group.nodes, group.lines.amounts(posteriors[:, group.places], quantiles, above)
        if quantiles is not None or above is not None:
            raise BnserveError("`quantiles` and `above` are for numeric nodes, but none is asked about.")
        return None

    def by_name(
        self,
        columns: Columns,
        posteriors: Floats,
        known: Codes,
        quantiles: Points | None,
        above: Points | None,
    ) -> list[dict[str, Any]]:
        """For each row, the `means`, `quantiles` and `above` of the nodes that `known[node, row]` lacks."""
        found = self.amounts(columns, posteriors, quantiles, above)
        if found is None:
            return [{}] * len(posteriors)
        (nodes, amounts), answers = found, []
        names = [self._model.variables[node].name for node in nodes]
        means, by_level, by_limit = amounts.mean.tolist(), amounts.by_level(), amounts.by_limit()
        for row, codes in enumerate(known[nodes].T.tolist()):
            first = row * len(nodes)
            free = {names[at]: first + at for at, code in enumerate(codes) if code < 0}
            free = {name: at for name, at in free.items() if not isnan(means[at])}
            answers.append(
                {
                    "means": {name: means[at] for name, at in free.items()},
                    "quantiles": {name: by_level[at] for name, at in free.items()},
                    "above": {name: by_limit[at] for name, at in free.items() if amounts.limits},
                }
            )
        return answers

    def _new_group(self, asked: tuple[int, ...]) -> _Group | None:
        own, places, start = {}, [], 0
        for node in asked:
            if (numeric := self.by_node.get(node)) is not None:
                own[node] = numeric.line
                places.append(start + numeric.states)
            start += len(self._model.variables[node].states)
        return _Group(list(own), NumberLines(list(own.values())), np.concatenate(places)) if own else None


def _named_values(variable: Variable) -> Floats | None:
    """A node of only 0 and 1 is a flag, whose posterior says it all."""
    numbers = []
    for state in variable.states[: len(variable.states) - variable.gap_state]:
        if (number := number_in(state)) is None or not isfinite(number):
            return None
        numbers.append(number)
    return None if set(numbers) <= {0, 1} else atoms(numbers)
