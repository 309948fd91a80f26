"""The true values of a numeric target, read from a table as training read them."""

from typing import Any

import numpy as np

from bnserve.core.column import Column
from bnserve.core.kernels import Floats
from bnserve.core.model import Model
from bnserve.data.blocks import Block, Style
from bnserve.data.cells.converting import from_any
from bnserve.data.cells.meaning import ABSENT
from bnserve.data.cells.parsing import BadCell, read_numbers
from bnserve.data.encoding.names import Names
from bnserve.data.encoding.states import BinMatcher
from bnserve.data.schema.measurements import check_finite


def target_numbers(model: Model, rows: Any) -> Floats:
    """One for each row, and NaN for a gap. `rows` is a block, a DataFrame, or rows or columns by name."""
    name, style, first_row = model.target_variable.name, Style(), 0
    if isinstance(rows, Block):
        rows, style, first_row = rows.rows, rows.style, rows.first_row
    columns = {column.name: column for column in model.columns}
    scale = BinMatcher(model.target_variable, columns.get(name, Column(name, "numeric")), style).scale
    (cells,) = Names([name], [*columns, *model.index]).inputs_in(rows, first_row).columns
    if isinstance(cells, list | tuple):
        cells = from_any([None if cell is ABSENT else cell for cell in cells])
    try:
        numbers = read_numbers(cells, scale)
    except BadCell as bad:
        raise bad.placed(name, first_row) from None
    check_finite(name, numbers, first_row)
    return numbers.astype(np.float64)
