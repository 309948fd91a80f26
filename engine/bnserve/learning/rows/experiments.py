"""Reads the column that says which node each row's experiment set.

Such a row tells nothing of that node's own table, and counts for all others as usual (Cooper and Yoo 1999).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bnserve.core.column import CodedTable
from bnserve.core.kernels import Codes, Ints
from bnserve.core.network import Variable
from bnserve.data.options import NO_OVERRIDE
from bnserve.errors import BnserveError, quote, suggest
from bnserve.learning.spec import TrainingSpec

NOT_SET = -1


@dataclass(frozen=True, eq=False)
class Experiments:
    """For each row of a table, `codes` has a position in `names`, or -1. A name of None sets nothing."""

    names: tuple[str | None, ...]
    codes: Codes

    def set_nodes(self, variables: Sequence[Variable], rows: Ints) -> Ints:
        """For each of these rows, the position of the variable that it set, or NOT_SET."""
        index: dict[str | None, int] = {variable.name: node for node, variable in enumerate(variables)}
        nodes = np.array([*(index.get(name, NOT_SET) for name in self.names), NOT_SET])
        return nodes[self.codes[rows]]


def with_names_kept(spec: TrainingSpec) -> TrainingSpec:
    """The same request, but that each value of its intervention column is coded apart."""
    if spec.intervention is None:
        return spec
    given = spec.columns.get(spec.intervention, NO_OVERRIDE)
    override = replace(given, kind="categorical", cuts=None, pool=False, case_sensitive=True)
    return replace(spec, columns={**spec.columns, spec.intervention: override})


def read_experiments(table: CodedTable, spec: TrainingSpec) -> Experiments | None:
    """A cell is a column's name, or its number from 1. A gap, 0 or "none" says that nothing was set."""
    coded = next((each for each in table.coded if each.column.name == spec.intervention), None)
    if coded is None:
        return None
    columns = [column.name for column in table.columns]
    meanings: dict[str, str | None] = {"0": None, "none": None, "None": None}
    meanings |= {str(number): name for number, name in enumerate(columns, 1)}
    meanings |= {name: name for name in columns}
    settable = [name for name in columns if name not in spec.roles.values()]
    for code, state in enumerate(coded.states):
        if meanings.get(state, state) not in (None, *settable):
            raise BnserveError(
                f"Row {np.argmax(coded.codes == code) + 1:,} of {quote(spec.intervention)} has "
                f"{quote(state)}, which is neither the name nor the number of a column that can be set. "
                f"Leave it empty where nothing was set. {suggest(state, settable)}"
            )
    return Experiments(tuple(meanings[state] for state in coded.states), coded.codes)
