"""Headers, options, damaged files and limits."""

import csv
import gzip
import io
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bnserve.core.notices import in_words
from bnserve.data import limits
from bnserve.data.blocks import columns_of
from bnserve.data.description import describe_file
from bnserve.data.files import json_rows
from bnserve.data.reading import ReadOptions, column_names, read_blocks
from bnserve.data.schema.coding import code_files
from bnserve.errors import BnserveError, LimitError
from tests.engine.data.test_forms import FORMS
from tests.engine.data.tools import CLINIC, code, contents, read, score, workbook

BODY = CLINIC.partition("\n")[2]
with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        (BODY, ["0", "1", "2", "3", "4"], 8),
        ("a,x,p\nb,x,q\na,y,p\nb,y,q\na,x,q\n", ["0", "1", "2"], 5),
        ("1,2\n3,4\n5,1\n", ["0", "1"], 3),
        ("Report,,\n1,a,3\n4,a,6\n", ["0", "1", "2"], 2),
        ("rare,205\nusual,193\nusual,335\nusual,295\nusual,1\n", ["0", "1"], 5),
        (",,7\n1,2,3\n4,5,6\n", ["0", "1", "2"], 3),
        ("x,y\nu,b\nu,a\nv,b\nv,a\n", ["x", "y"], 4),
        ("a,b,y\na,b,p\nb,a,q\na,a,p\nb,b,q\n", ["a", "b", "y"], 4),
        ("0,1,2\n0.5,1,3\n0.25,2,1\n", ["0", "1", "2"], 2),
        ("land,2019,2020\nA,1,2\nB,3,4\nA,5,6\nB,7,8\n", ["land", "2019", "2020"], 4),
        ("a,a,a_2,,b\n1,2,3,4,5\n", ["a", "a_3", "a_2", "unnamed_3", "b"], 1),
        (",,y\n1,2,p\n3,4,q\n", ["unnamed_0", "unnamed_1", "y"], 2),
        (",a,y\n0,u,p\n1,v,q\n", ["unnamed_0", "a", "y"], 2),
        ('"a","y"\n"r1",1,"p"\n"r2",2,"q"\n"r3",1,"q"\n', ["unnamed_0", "a", "y"], 3),
        ('"a\nb",y\n1,p\n', ["a\nb", "y"], 1),
        ("[id],[y]\n1,p\n", ["[id]", "[y]"], 1),
        ("first name\nAnn Lee\nBo Chan\n", ["first name"], 2),
        ("a;b,y\n1;2,p\n3,q\n", ["a;b", "y"], 2),
        ("a, in mm;y\n1,5;p\n2,5;q\n", ["a, in mm", "y"], 2),
        ('size,y\n5" pipe,p\n3" pipe,q\n', ["size", "y"], 2),
        ("knee,n,y\nPartial,1,p\nPartial,2,q\nTotal,5,q\n", ["knee", "n", "y"], 3),
    ],
)
def test_the_header_is_found(text, names, rows):
    frame, warnings = read(text)
    assert (list(frame), len(frame)) == (names, rows)
    assert ("no header" in warnings) == (names[0] == "0" and not text.startswith("0,1,2"))


def test_options_settle_the_layout():
    assert len(read(CLINIC, header=False)[0]) == 9
    assert list(read("1,2\n3,4\n", header=True)[0]) == ["1", "2"]
    assert list(read('say "hi\nx,y\na,b\n1,2\n', skip_rows=2)[0]) == ["a", "b"]
    assert list(read("a:b\n1:2\n", separator=":")[0]) == ["a", "b"]
    assert read("a,b\nжизнь,1\n".encode("cp1251"), encoding="cp1251")[0]["a"][0] == "жизнь"
    sheets = workbook(first=[["a"], [1]], second=[["x", "y"], [], ["b", "c"], [2, 3]])
    assert [list(read(sheets, sheet=sheet, skip_rows=2)[0]) for sheet in ("Second", 2)] == [["b", "c"]] * 2


@pytest.mark.parametrize("text", ["€5", "Ноту", "60 ℃", "桓逢"])
def test_valid_utf8_is_never_taken_for_another_encoding(text):
    assert read("a,b\n" + f"{text} x,1\nxx,22\n" * 30)[0]["a"][0] == f"{text} x"


def test_the_encoding_is_told_at_the_first_accent(small_chunks):
    text = "a,b\n" + "plain,1\n" * 200 + "café,2\n"
    assert [read(text.encode(encoding))[0]["a"].iloc[-1] for encoding in ("utf-8", "latin-1")] == ["café"] * 2


@pytest.mark.parametrize(
    ("saved", "options", "message"),
    [
        ("", {}, "empty"),
        (" \n\n", {}, "empty"),
        ("a,b\n", {}, "no rows"),
        ("[]", {}, "no rows"),
        ("[{}]", {}, "no columns"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8\n1,1,1\n", {}, "Line 4 has 2 cells"),
        ("a,b\n1,2\n3,4\n5,6,7\n", {}, "Line 4 has 3 cells"),
        ("a,b,c\n1,2,3\nstray\n4,5,6\n", {}, "Line 3 has 1 cell"),
        ('a,b\n1,x\n2,"y\n3,z\n', {}, "Line 3 opens a quote"),
        ('a,b\n1,x\n2,"y', {}, "Line 3 opens a quote"),
        ('a,b\n1,"x\n2,y\n3,"z\n4,w\n', {}, "Line 2 opens a quote"),
        ("a;b\n1,234;x\n987;y\n", {}, "Column 'a': .*'1,234'.*'987'.*`decimal`"),
        ("a;b\n1.234;x\n987;y\n", {}, "'1.234' .*`decimal`"),
        ('[{"a": 1},\n{"a": }]', {}, "malformed in line 2"),
        ('{"a": 1}\n{"a": 2}\n{"a"\n', {}, "malformed in line 3"),
        ('```json\n[{"a": 1}]\n```', {}, "malformed in line 1"),
        ('[{"a": 1}, 2]', {}, "Row 2 of the JSON must be an object"),
        ('{"a": [1], "b": [1, 2]}', {}, "different lengths"),
        ("[" * 5000, {}, "malformed"),
        ("@relation r\n@attribute a numeric\n@data\nx\n", {}, "Line 4: 'a' is declared numeric"),
        ("@relation r\n@attribute a relational\n@data\n", {}, "'relational'"),
        ("@relation r\n@attribute a real\n@data\n1,2\n", {}, "Line 4"),
        ("@relation r\n@attribute a real\n@data\n1, {3}\n", {}, "weight"),
        (gzip.compress(CLINIC.encode())[:-20], {}, "gzip file is damaged"),
        (FORMS["parquet"][:-20], {}, "Parquet file is damaged"),
        (FORMS["arrow file"][:-20], {}, "Arrow file is damaged"),
        (FORMS["excel"][:-20], {}, "workbook is damaged"),
        (FORMS["excel"], {"sheet": "dta"}, "Did you mean 'data'"),
        (workbook(data=[]), {}, "'data' is empty"),
        (b"%PDF-1.7\n", {}, "PDF"),
        (b"<!DOCTYPE html><p>Sign in", {}, "HTML"),
        (bytes(range(256)) * 4, {}, "not text"),
        ("a,b\né,1\n".encode("latin-1"), {"encoding": "utf-8"}, "not valid utf-8"),
        (CLINIC, {"encoding": "zlib"}, "no `encoding` called"),
        (CLINIC, {"separator": "::"}, "one character"),
        (CLINIC, {"seperator": ";"}, "Did you mean 'separator'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_gets_a_message_that_names_the_cause(saved, options, message):
    with pytest.raises(BnserveError, match=message):
        read(saved, **options)


def test_a_late_error_names_its_line(small_chunks):
    with pytest.raises(BnserveError, match="Line 404 has 3 cells"):
        read('a,b\n"two\nlines",1\n' + "x,1\n\n" * 200 + "x,1,2\n")


def test_arff_types_are_honoured():
    header = "@relation r\n@attribute n {0,1}\n@attribute x numeric\n@attribute s string\n@data\n"
    frame = read(header + "1,2,'a, \\'b\\'' % a remark\n{1 5, 2 NA}\n?,?,?\n")[0]
    assert frame.astype(object).where(frame.notna(), None).to_numpy().tolist() == [
        ["1", 2, "a, 'b'"],
        ["0", 5, "NA"],
        [None] * 3,
    ]
    assert [column.kind for column in code(header + "1,2,a\n0,3,b\n").columns] == [
        "categorical",
        "numeric",
        "categorical",
    ]


cells = st.text(st.sampled_from("ab ,;\"\n'é"), max_size=6).map(lambda text: f"x{text}x") | st.just("")


@with_fixtures
@given(st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=60), st.sampled_from(",;\t"))
def test_any_well_formed_csv_is_read_cell_for_cell(small_chunks, rows, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([("p", "q", "r"), *rows])
    blocks = read_blocks(file.getvalue().encode(), ReadOptions(), code("p,q,r\n1,2,3\n").columns)
    columns = [[block.column(name).to_pylist() for name in columns_of(block.rows)] for block in blocks]
    assert [
        tuple(cell or "" for cell in row) for block in columns for row in zip(*block, strict=True)
    ] == rows


@with_fixtures
@given(
    st.lists(
        st.dictionaries(st.sampled_from("ab"), st.sampled_from([1, "},{", [{}, {"a": 1}], None])),
        min_size=1,
        max_size=80,
    )
)
def test_a_json_list_is_cut_only_between_rows(small_chunks, rows):
    assert [row for block in read_blocks(json.dumps(rows).encode()) for row in block.rows] == rows


@settings(max_examples=300)
@given(st.sampled_from(sorted(FORMS)), st.data())
def test_a_damaged_file_is_read_or_refused(form, data):
    saved = bytearray(FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form])
    for _ in range(data.draw(st.integers(1, 3))):
        at = data.draw(st.integers(0, len(saved)))
        saved[at : at + data.draw(st.integers(0, 9))] = data.draw(
            st.sampled_from([b"", b'"', b",", b"\n", b"\0", b"\xff", b"9"])
        )
    try:
        assert describe_file(saved).rows > 0
    except BnserveError as error:
        assert str(error)


def test_a_long_json_list_comes_in_blocks(small_chunks):
    rows = [{"a": row % 3} for row in range(100)] + [{"a": "x", "b": 0.5}, {"b": 1.5}]
    blocks = list(read_blocks(json.dumps(rows).encode()))
    assert len(blocks) > 3
    assert [block.progress for block in blocks] == sorted(block.progress for block in blocks)
    assert blocks[-1].progress == 1
    found = contents(code(json.dumps(rows)))
    assert (found["a"][-4:], found["b"][-4:]) == (["2", "0", "x", None], [None, None, 0.5, 1.5])


def test_files_with_the_same_columns_are_one_table():
    whole = contents(code(CLINIC + BODY, "outcome"))
    for form in ("decimal commas", "parquet", "json lines", "excel"):
        saved = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
        assert contents(code_files([CLINIC.encode(), saved], target="outcome")) == whole
    with pytest.raises(BnserveError, match="only some have 'age', 'years'"):
        code_files([CLINIC.encode(), CLINIC.replace("age", "years").encode()])


def test_progress_rises_to_one(small_chunks):
    shares = []
    code_files([(CLINIC + BODY * 20).encode()], on_progress=shares.append)
    assert len(shares) > 10
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)


def test_a_prediction_file_keeps_its_rows_of_gaps():
    table = code("a,b,y\nu,1,p\nv,2,q\n", "y")
    assert score(table, "a,b\n,\nv,2\n\n,\n", "y")[0] == [[-1, 1, -1], [-1, 1, -1]]
    assert score(table, 'a\nv\n\n""\nu\n\n', "y")[0] == [[1, -1, -1, 0], [-1] * 4]
    assert score(table, '[{}, {"a": "v"}]', "y")[0] == [[-1, 1], [-1, -1]]


def test_a_value_that_is_also_a_name_is_no_header():
    table = code("a,b,y\na,a,p\nb,b,q\n", "y", options={"header": True})
    assert score(table, "id,a\nb,a\n", "y")[0] == [[0], [-1]]


def test_a_file_without_a_header_is_scored_by_position():
    named, unnamed, rows = code(CLINIC, "town"), code(BODY, "0"), BODY.splitlines()[:2]
    expected = [one.codes[:2].tolist() for one in named.coded[1:]]
    for lines in (rows, [row.partition(",")[2] for row in rows]):
        assert score(unnamed, "\n".join(lines), "0") == (expected, "")
        assert score(named, "\n".join(lines), "town", header=False) == (expected, "")
    with pytest.raises(BnserveError, match="`header` as false"):
        score(named, BODY, "town")
    with pytest.raises(BnserveError, match="2 columns and no header"):
        score(unnamed, "1,2\n", "0")


def test_only_the_header_is_read_for_the_names():
    assert column_names(b"a,b\n" + b"1,2\n" * 200 + b"1,2,3\n") == ["a", "b"]


def test_packed_files_are_refused_past_the_limit(monkeypatch):
    with pytest.raises(LimitError, match="once unpacked"):
        describe_file(gzip.compress(b"a,b\n" + b"1,2\n" * 10_000), max_bytes=20_000)
    monkeypatch.setattr(limits, "ALWAYS_UNPACKED_BYTES", 10_000)
    for packed in (gzip.compress(b"a,b\n" + b"1,2\n" * 10**6), workbook(data=[["x" * 10**6]])):
        with pytest.raises(LimitError, match="200 times"):
            describe_file(packed)


def test_a_stray_cell_far_from_the_table_is_refused():
    cells = '<row r="1"><c r="A1"><v>1</v></c></row><row r="1048576"><c r="XFD1048576"{}</row>'
    with pytest.raises(LimitError, match="row 1,048,576 and column 16,384"):
        read(workbook(data=cells.format("><v>1</v></c>")))
    assert read(workbook(data=cells.format(' s="0"/>')), header=False)[0].shape == (1, 1)


def test_other_archives_are_named():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("clinic.csv", CLINIC)
    with pytest.raises(BnserveError, match="zip archive"):
        read(file.getvalue())


@pytest.mark.parametrize("form", ["tabs", "parquet", "arrow stream", "json lines", "excel", "arff"])
@pytest.mark.parametrize(
    ("limit", "noun"), [("MAX_ROWS", "rows"), ("MAX_COLUMNS", "columns"), ("MAX_CELLS", "cells")]
)
def test_the_shape_is_limited(form, limit, noun, monkeypatch):
    monkeypatch.setattr(limits, limit, 4)
    with pytest.raises(LimitError, match=f"{noun} or more; the limit is 4"):
        read(FORMS[form])


def test_other_limits(monkeypatch):
    with pytest.raises(LimitError, match="longer than the limit"):
        read(b"a,b\n" + b"x" * 2**25)
    with pytest.raises(LimitError, match="under 1 in 100"):
        read(json.dumps([{f"k{row}": 1} for row in range(5_000)]))
    monkeypatch.setattr(json_rows, "MAX_JSON_OBJECT_BYTES", 100)
    with pytest.raises(LimitError, match="JSON Lines"):
        read(FORMS["json under a key"])


def test_arrow_types_of_every_kind_are_read():
    columns = {
        "long": pa.array([2**62 + 1, 2**62 + 2, None]),
        "money": pa.array([1, 2, None], pa.decimal128(6, 2)),
        "day": pa.array([0, 1, None], pa.date32()),
        "zoned": pa.array([0, 43_200, None], pa.timestamp("s", "Asia/Tokyo")),
        "wait": pa.array([1500, 2000, None], pa.duration("ms")),
        "flag": pa.array([True, False, None]),
        "grade": pa.array([3, 1, None]).dictionary_encode(),
        "bytes": pa.array([b"a", b"b", None]),
        "nested": pa.array([[1], [2], None]),
        "nothing": pa.nulls(3),
    }
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    table = code(file.getvalue(), long={"kind": "categorical"})
    assert {name: values[:2] for name, values in contents(table).items()} == {
        "long": [str(2**62 + 1), str(2**62 + 2)],
        "money": [1, 2],
        "day": [0, 1],
        "zoned": [0, 0.5],
        "wait": [1.5, 2],
        "flag": ["true", "false"],
        "grade": [3, 1],
        "bytes": ["a", "b"],
    }
    assert "lists or objects" in in_words(table.warnings)[0]
    assert list(read(file.getvalue())[0]) == [name for name in columns if name != "nested"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("word", ["é", "€", "año", "Størrelse", "“µg”", "½ ± ²"])
def test_a_lone_accent_reads_as_written(encoding, word):
    assert list(read(f"{word},b\n1,2\n".encode(encoding))[0]) == [word, "b"]


def test_years_may_name_columns():
    assert list(read("country,2019,2020\nA,1.5,3\nB,2.5,4\n")[0]) == ["country", "2019", "2020"]


@pytest.mark.parametrize(
    ("start", "tool"),
    [
        (b"$FL2@(#) IBM SPSS", "SPSS.* damaged"),
        (b"<stata_dta><header>", "Stata.* damaged"),
        (b"RDX3\nX\n", "of R"),
    ],
)
def test_a_file_of_a_statistics_package_is_named(start, tool):
    with pytest.raises(BnserveError, match=tool):
        read(start + bytes(200))
