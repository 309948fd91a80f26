"""One table, saved in many ways, reads the same for training and for scoring."""

import gzip
import io
import json
import re
import unicodedata
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from bnserve.data.reading import column_names
from bnserve.data.schema.coding import code_frame
from tests.engine.data.tools import CLINIC, code, contents, read, score, workbook

FRAME = pd.read_csv(io.StringIO(CLINIC))
DATED = FRAME.assign(seen=pd.to_datetime(FRAME["seen"]))
HEADER, _, BODY = CLINIC.partition("\n")
SEMICOLONS = CLINIC.replace(",", ";")
DECIMAL_COMMAS = SEMICOLONS.replace(".", ",")
ROWS = [list(FRAME), *FRAME.to_numpy().tolist()]
ARFF = """% A clinic
@RELATION clinic
@attribute town {'São Tomé', Leeds,
   Zürich}
@attribute 'age' INTEGER [0,120]
@attribute dose real
@attribute seen date "yyyy-MM-dd"
@attribute outcome{well,ill}
@data
""" + BODY.replace("São Tomé", "'São Tomé'").replace(",,", ", ?,")


def arrow(writer):
    sink, table = pa.BufferOutputStream(), pa.Table.from_pandas(DATED)
    with writer(sink, table.schema) as file:
        file.write_table(table, max_chunksize=3)
    return sink.getvalue().to_pybytes()


FORMS = {
    "tabs": CLINIC.replace(",", "\t"),
    "bars": CLINIC.replace(",", "|"),
    "semicolons": SEMICOLONS,
    "decimal commas": DECIMAL_COMMAS,
    "thousands points": DECIMAL_COMMAS.replace("1250", "1.250").replace("3100", "3.100"),
    "thousands spaces": DECIMAL_COMMAS.replace("1250", "1\N{NARROW NO-BREAK SPACE}250"),
    "thousands commas": CLINIC.replace("1250.5", '"1,250.5"').replace("3100", '"3,100"'),
    "currency": CLINIC.replace("1250.5", '"$1,250.50"').replace(",18,", ",$18,"),
    "exponents": CLINIC.replace("1250.5", "1.2505E+03"),
    "separator line": f"sep=;\n{SEMICOLONS}",
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "single quotes": CLINIC.replace("São Tomé", "'São Tomé'"),
    "spaces between cells": CLINIC.replace(",,", ",?,").replace("São Tomé", '"São Tomé"').replace(",", "   "),
    "spaces around cells": CLINIC.replace(",", " ,  "),
    "spaces before quotes": FRAME.to_csv(index=False, quoting=1).replace(",", ", "),
    "windows": CLINIC.replace("\n", "\r\n"),
    "old mac": CLINIC.replace("\n", "\r"),
    "no last line end": CLINIC.rstrip(),
    "blank lines": "\n\n" + CLINIC.replace("ill\n", "ill\n\n  \n"),
    "title": f"Clinic report, March\n\n{CLINIC}",
    "title in cells": f"Clinic report,,,,\nExported,2024-12-01,,,\n,,,,\n{CLINIC}",
    "group names": f"Patient,Patient,Visit,Visit,Result\n{CLINIC}",
    "comments": f"# made by a script\n# on Monday, at noon\n{CLINIC}",
    "sqlcmd": f"{HEADER}\n----,---,----,----,-------\n{BODY.replace(',,', ',NULL,')}\n(8 rows affected)\n",
    "psql": f" {HEADER}\n------+-----+------+------+---------\n{BODY}(8 rows)\n".replace(",", " | "),
    "errors of a German Excel": DECIMAL_COMMAS.replace(";;", ";#NV;"),
    "totals": f"{CLINIC}Total,299,4388.125,,\n",
    "footer": f"{CLINIC}\nSource: the clinic's own records\n",
    "trailing separators": CLINIC.replace("\n", ",\n"),
    "trailing separators in rows only": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "gap words": CLINIC.replace(",,", ",N/A,"),
    "decomposed accents": unicodedata.normalize("NFD", CLINIC),
    "other spellings": CLINIC.replace("Leeds,67", "LEEDS,67").replace(
        "São Tomé,28", "São\N{NO-BREAK SPACE}Tomé,28"
    ),
    "month names": CLINIC.replace("2024-01-13", "13 Jan 2024").replace("2024-02-01", '"February 1, 2024"'),
    "utf-8 with a mark": CLINIC.encode("utf-8-sig"),
    "utf-16": CLINIC.replace(",", "\t").encode("utf-16"),
    "utf-16 with no mark": CLINIC.encode("utf-16-le"),
    "utf-32": CLINIC.encode("utf-32"),
    "latin-1": CLINIC.encode("latin-1"),
    "gzip": gzip.compress(CLINIC.encode("utf-16")),
    "arff": ARFF,
    "json rows": FRAME.to_json(orient="records", indent=2),
    "json rows with NaN": json.dumps(FRAME.to_dict("records")),
    "json under a key": json.dumps({"rows": FRAME.to_dict("records")}),
    "json columns": json.dumps(FRAME.to_dict("list")),
    "json lists": json.dumps(ROWS),
    "json as pandas writes it": FRAME.to_json(),
    "json by index": FRAME.to_json(orient="index"),
    "json split": FRAME.to_json(orient="split"),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "parquet": DATED.to_parquet(),
    "parquet with an index": DATED.set_axis(range(16, 0, -2)).iloc[list(range(8))].to_parquet(index=True),
    "gzipped parquet": gzip.compress(FRAME.astype({"town": "category"}).to_parquet()),
    "arrow file": arrow(pa.ipc.new_file),
    "arrow stream": arrow(pa.ipc.new_stream),
    "excel": workbook(data=ROWS),
    "old excel": (Path(__file__).parent / "samples" / "clinic.xls").read_bytes(),
    "excel with a title": workbook(data=[["Clinic report"], [], *ROWS], notes=[["Hello"]]),
    "excel off the corner": workbook(data=[[], *([None, *row] for row in ROWS)]),
    "excel of text": workbook(data=[line.split(",") for line in CLINIC.splitlines()]),
}
TRAINING_FORMS = {
    "units": f"{HEADER}\n,years,mg,,\n{BODY}",
    "one unit": f"{HEADER}\n,-,mg,,\n{BODY}",
    "rows of separators": CLINIC.replace("ill\n", "ill\n,,,,\n , ,,,\n"),
    "note in a cell": f"{CLINIC},,,,\nSource: the clinic,,,,\n",
    "day first": re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", CLINIC),
    "month first": re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\2/\3/\1", CLINIC),
    "excel with empty rows": workbook(data=[*ROWS[:3], [], *ROWS[3:], [], ["Source: the clinic"]]),
}


def test_the_plain_form_reads_as_written():
    found = contents(code(CLINIC, "outcome"))
    assert found["town"][:3] == ["São Tomé", "Leeds", "Leeds"]
    assert found["age"][:3] == [31, 45, None]
    assert found["dose"][:3] == [1250.5, 2.25, 7.5]
    assert found["seen"][:2] == [19735, 19754]


@pytest.mark.parametrize("form", [*FORMS, *TRAINING_FORMS])
def test_every_form_trains_alike(form):
    saved, expected = (FORMS | TRAINING_FORMS)[form], contents(code(CLINIC, "outcome"))
    assert contents(code(saved, "outcome")) == expected
    assert contents(code_frame(read(saved)[0], target="outcome")) == expected
    assert column_names(saved.encode() if isinstance(saved, str) else saved) == list(FRAME)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_scores_alike(form):
    table = code(CLINIC, "outcome")
    codes, warnings = score(table, FORMS[form], "outcome")
    assert codes == [one.codes.tolist() for one in table.coded[:-1]]
    assert "never seen" not in warnings
    assert "absent" not in warnings


@pytest.mark.parametrize(
    "form", ["decimal commas", "thousands points", "thousands commas", "parquet", "excel"]
)
def test_a_model_of_any_form_scores_the_plain_one(form):
    assert score(code(FORMS[form], "outcome"), CLINIC, "outcome") == score(
        code(CLINIC, "outcome"), CLINIC, "outcome"
    )


@pytest.mark.parametrize(
    "form",
    ["windows", "utf-16", "latin-1", "gzip", "json rows", "json lines", "arff", "spaces before quotes"],
)
def test_blocks_may_end_anywhere(form, small_chunks):
    assert contents(code(FORMS[form], "outcome")) == contents(code(CLINIC, "outcome"))


@pytest.mark.parametrize(
    ("form", "told"),
    [
        ("title", "'Clinic report'"),
        ("units", "'years', 'mg'"),
        ("totals", "totals"),
        ("footer", "Source"),
        ("latin-1", "Latin-1"),
        ("excel with a title", "'notes'"),
    ],
)
def test_what_is_skipped_or_assumed_is_reported(form, told):
    assert told in read((FORMS | TRAINING_FORMS)[form])[1]


def test_a_clean_file_gets_no_warning():
    assert read(CLINIC)[1] == ""
    assert code(CLINIC, "outcome").warnings == ()


def test_sources_may_be_paths_or_open_files(tmp_path):
    path = tmp_path / "clinic.anything"
    path.write_text(CLINIC, "utf-8")
    with path.open("rb") as binary, path.open(encoding="utf-8") as text:
        for source in (path, binary, text):
            pd.testing.assert_frame_equal(read(source)[0], read(CLINIC)[0])


def test_read_table_gives_natural_types():
    frame = read("n,gappy,x,when,word\n1,1,0.5,2024-01-02 10:30,a\n2,,1,,?\n")[0]
    assert [dtype.kind for dtype in frame.dtypes] == ["i", "f", "f", "M", "O"]
    assert frame["when"][0] == pd.Timestamp("2024-01-02 10:30")
    assert frame.isna().sum().tolist() == [0, 1, 0, 1, 1]
