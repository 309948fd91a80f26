"""Small tables, and ways to save them and to see what was read."""

import io
import warnings
import zipfile
from xml.sax.saxutils import escape

import numpy as np

from bnserve.core.network import GAP_STATE, Variable, bin_names
from bnserve.core.notices import in_words
from bnserve.data import reading
from bnserve.data.encoding.encoder import Encoder
from bnserve.data.options import ColumnOverride
from bnserve.data.schema.coding import code_files

CLINIC = """\
town,age,dose,seen,outcome
São Tomé,31,1250.5,2024-01-13,well
Leeds,45,2.25,2024-02-01,ill
Leeds,,7.5,2024-03-22,ill
São Tomé,52,0.125,2024-03-02,well
Zürich,31,18,2024-11-30,well
Leeds,67,2.25,2024-07-04,ill
Zürich,45,3100,2024-07-04,well
São Tomé,28,7.5,2024-05-19,ill
"""


def read(text, **options):
    """The table and its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        frame = reading.read_table(text.encode() if isinstance(text, str) else text, **options)
    return frame, " ".join(str(warning.message) for warning in caught)


def code(text, target=None, keep=(), options=None, **columns):
    source = text.encode() if isinstance(text, str) else text
    overrides = {name: ColumnOverride(**fields) for name, fields in columns.items()}
    return code_files([(source, reading.ReadOptions(**options or {}))], overrides, target, keep)


def column_of(values, name="x"):
    """A CSV file with these cells, beside a class."""
    return f"{name},y\n" + "".join(f'"{value}",{"ab"[row % 2]}\n' for row, value in enumerate(values))


def contents(table):
    """Each used column's value in each row: a state, the lowest number of a level, or None."""
    return {
        one.column.name: [
            None if at < 0 else one.states[at] if one.states else one.lows[at] for at in one.codes
        ]
        for one in table.coded
    }


def encoder_for(table, target=None, gap_states=()):
    """Gives each level of a numeric column a bin of its own."""
    variables = []
    for one in table.coded:
        cuts = None if one.lows is None else tuple(one.highs[:-1].tolist())
        states, gap = one.states if cuts is None else bin_names(cuts), one.column.name in gap_states
        variables.append(Variable(one.column.name, states + (GAP_STATE,) * gap, cuts, gap))
    return Encoder(table.columns, [one for one in variables if one.name != target], target)


def score(table, text, target=None, **options):
    """The codes that a model of this table gives a file, and the warnings."""
    source, encoder = text.encode() if isinstance(text, str) else text, encoder_for(table, target)
    blocks = reading.read_blocks(source, reading.ReadOptions(**options), table.columns, target)
    encoded = [encoder.encode(block) for block in blocks]
    return np.hstack([one.codes for one in encoded]).tolist(), " ".join(
        w for one in encoded for w in in_words(one.warnings)
    )


def workbook(**sheets):
    """An .xlsx file. A sheet is a list of rows, or its own XML."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    relation = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    package = 'xmlns="http://schemas.openxmlformats.org/package/2006/relationships"'
    listed = "".join(
        f'<sheet name="{name}" sheetId="{at}" r:id="s{at}"/>' for at, name in enumerate(sheets, 1)
    )
    links = "".join(
        f'<Relationship Id="s{at}" Type="{relation}/worksheet" Target="worksheets/sheet{at}.xml"/>'
        for at in range(1, len(sheets) + 1)
    )
    root = f'<Relationship Id="w" Type="{relation}/officeDocument" Target="xl/workbook.xml"/>'
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_rels/.rels", f"<Relationships {package}>{root}</Relationships>")
        archive.writestr(
            "xl/workbook.xml", f'<workbook {main} xmlns:r="{relation}"><sheets>{listed}</sheets></workbook>'
        )
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships {package}>{links}</Relationships>")
        for at, rows in enumerate(sheets.values(), 1):
            body = rows if isinstance(rows, str) else "".join(map(_sheet_row, range(1, len(rows) + 1), rows))
            archive.writestr(
                f"xl/worksheets/sheet{at}.xml", f"<worksheet {main}><sheetData>{body}</sheetData></worksheet>"
            )
    return file.getvalue()


def _sheet_row(number, cells):
    def cell(letter, value):
        if isinstance(value, str):
            return f'<c r="{letter}{number}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return "" if value is None or value != value else f'<c r="{letter}{number}"><v>{value}</v></c>'

    return f'<row r="{number}">{"".join(map(cell, "ABCDEFGHIJKLMNOPQRSTUVWXYZ", cells))}</row>'
