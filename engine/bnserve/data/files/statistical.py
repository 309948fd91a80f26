"""The files of SPSS, Stata and SAS, through pyreadstat, with their value labels and declared gaps."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from bnserve.data.cells.meaning import cell_text
from bnserve.data.files.content import Content
from bnserve.data.files.opened import Opened, ReadRequest, block_rows, distinct_names
from bnserve.data.limits import MAX_SHEET_CELLS
from bnserve.errors import BnserveError, LimitError, quote

# Each group is named as the function that reads it. Before version 117, Stata starts with its version.
START = re.compile(
    rb"(?P<read_sav>\$FL[23]@\(#\))|(?P<read_dta><stata_dta>|[h-s][\x01\x02]\x01)"
    rb"|(?P<read_sas7bdat>\0{12}\xc2\xea\x81\x60)|(?P<read_xport>HEADER RECORD\*{7}LIB)"
)
_LONGEST_SCALE = 11


def open_statistical(content: Content, request: ReadRequest) -> Opened:
    import pyreadstat  # It is slow to import, and few files need it.

    start, file = START.match(content.start), content.seekable()
    assert start is not None
    read = getattr(pyreadstat, str(start.lastgroup))
    try:
        width = read(file, metadataonly=True, output_format="dict")[1].number_columns
        file.seek(0)
        most_rows = MAX_SHEET_CELLS // max(width, 1)
        found, about = read(
            file, row_limit=most_rows + 1, output_format="dict", encoding=request.options.encoding
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise BnserveError(
            f"The SPSS, Stata or SAS file is damaged, or needs its `encoding`: {quote(str(error))}."
        ) from None
    rows = len(next(iter(found.values()), ()))
    if rows > most_rows:
        raise LimitError(f"The file has more than {MAX_SHEET_CELLS:,} cells. Save it as CSV or Parquet.")
    names, columns, nominal = distinct_names(found, request), {}, {}
    trained = {column.name: column.kind == "categorical" for column in request.columns}
    for name, (written, cells) in zip(names, found.items(), strict=True):
        labels, columns[name] = about.variable_value_labels.get(written, {}), list(cells)
        values = (
            {cell for cell in columns[name] if cell == cell and cell not in (None, "")} if labels else set()
        )
        if values and trained.get(name, _are_categories(values, labels)):
            states = _states(values, labels)
            columns[name], nominal[name] = list(map(states.get, cells)), list(states.values())
    step = block_rows(len(names))
    parts = ({name: cells[at : at + step] for name, cells in columns.items()} for at in range(0, rows, step))
    return Opened(names, parts, typed=True, nominal=nominal)


def _are_categories(values: set[Any], labels: Mapping[Any, str]) -> bool:
    """A rating may label only its ends. A measurement may label a value or two, such as 0 for none."""
    labelled = len(values & labels.keys())
    return 2 * labelled > len(values) or (labelled > 1 and len(values) <= _LONGEST_SCALE)


def _states(values: set[Any], labels: Mapping[Any, str]) -> dict[Any, str]:
    """Each code's name, in the order of the codes. Codes that share a label stay apart."""
    uses, states = Counter(label.strip().casefold() for label in labels.values()), {}
    for value in sorted(values):
        label, code = labels.get(value, "").strip(), str(cell_text(value))
        states[value] = f"{label} ({code})" if label and uses[label.casefold()] > 1 else label or code
    return states
