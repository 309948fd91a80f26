"""Random typed tables, in any format, locale and layout, come back the same or get an error that helps."""

import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnserve.data.cells import numerals, scanning
from bnserve.errors import BnserveError
from tests.engine.data.tools import code, contents, read, score, workbook

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

WORDS = ["None", "Mild", "a, b", 'say "hi"', "Zürich", "x;y z", "nil", "T2", "missing"]
CODES = ["007", "250.0", "250.00", "12E345", "41"]
# The separator, the decimal mark, the thousands separator, the form of a date, and its order.
LOCALES = [
    (",", ".", "", "%Y-%m-%d", "dmy"),
    (",", ".", ",", "%m/%d/%Y", "mdy"),
    (";", ",", ".", "%d.%m.%Y", "dmy"),
    (";", ",", " ", "%d/%m/%y", "dmy"),
    ("\t", ",", "", "%y/%m/%d", "ymd"),
    ("\t", ".", ",", "%d %b %Y", "dmy"),
    ("|", ".", "", "%d-%m-%Y", "dmy"),
]


def random_table(random):
    """Columns of Python values, with gaps. Each has several values, and the first has no gap."""
    rows = int(random.choice([6, 15, 60]))
    pools = {
        "outcome": ["well", "ill"],
        "count": random.integers(-50, 10 ** random.integers(2, 6), 8).tolist(),
        "amount": (random.lognormal(random.integers(0, 8), 1, 40) + 0.1)
        .round(random.integers(1, 5))
        .tolist(),
        "word": random.permutation(WORDS)[:4].tolist(),
        "label": CODES,
        "seen": [
            pd.Timestamp(day, unit="D") for day in random.integers(11_000, 19_000, random.choice([3, 30]))
        ],
    }
    table = {}
    for name in ["outcome", *random.permutation(list(pools)[1:])[: random.integers(2, 6)].tolist()]:
        pool = pools[name]
        more = [pool[at] for at in random.integers(0, len(pool), rows)]
        cells = [*pool[:3], *(None if name != "outcome" and random.random() < 0.1 else cell for cell in more)]
        table[name] = [cells[at] for at in random.permutation(rows)]
    return table


def as_text(cell, locale):
    _, decimal, thousands, date_form, _ = locale
    if isinstance(cell, pd.Timestamp):
        return cell.strftime(date_form)
    if isinstance(cell, int | float):
        return f"{cell:,}".translate({ord("."): decimal, ord(","): thousands})
    return cell or ""


def as_csv(table, locale, random, rows=slice(None)):
    lines = [
        list(table),
        *([as_text(cell, locale) for cell in row] for row in list(zip(*table.values(), strict=True))[rows]),
    ]
    above, below = (
        [[], [["Report of May"], []]][random.integers(2)],
        [[], [[], ["Source: our records"]]][random.integers(2)],
    )
    file, quoting = io.StringIO(), [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][random.integers(2)]
    writer = csv.writer(
        file, delimiter=locale[0], quoting=quoting, lineterminator=["\n", "\r\n"][random.integers(2)]
    )
    writer.writerows([*above, *lines, *below])
    return file.getvalue().encode(["utf-8", "utf-8-sig", "utf-16", "cp1252"][random.integers(4)])


def typed_files(table, folder):
    frame, columns = pd.DataFrame(table), pa.table(table)
    plain = {
        name: [f"{c:%Y-%m-%d}" if isinstance(c, pd.Timestamp) else c for c in cells]
        for name, cells in table.items()
    }
    rows = list(zip(*plain.values(), strict=True))
    with pa.ipc.new_stream(stream := io.BytesIO(), columns.schema) as writer:
        writer.write_table(columns, max_chunksize=4)
    texts = {name: "" for name in table if name in ("word", "label")}
    pyreadstat.write_sav(frame.fillna(texts), folder / "table.sav")
    return {
        "parquet": frame.to_parquet(),
        "arrow": stream.getvalue(),
        "json": json.dumps(plain),
        "json lines": "\n".join(json.dumps(dict(zip(plain, row, strict=True))) for row in rows),
        "excel": workbook(cover=[["Report of May"]], data=[list(plain), *rows]),
        "spss": (folder / "table.sav").read_bytes(),
    }


def expected_of(table):
    return {
        name: [c.value / 86_400e9 if isinstance(c, pd.Timestamp) else c for c in cells]
        for name, cells in table.items()
    }


def settled(read_with, locale):
    """What is read, once each option that an error asks for has been given."""
    options, truths = {}, {"decimal": locale[1], "date_order": locale[4]}
    while True:
        try:
            return read_with(options)
        except BnserveError as error:
            asked = re.match(r"Column '\w+'.*'.+'.*`(decimal|date_order)`", str(error))
            assert asked and asked[1] not in options, error
            options[asked[1]] = truths[asked[1]]


@pytest.mark.parametrize("seed", range(150))
def test_text_comes_back_the_same_in_training_and_in_prediction(seed):
    random = np.random.default_rng(seed)
    table, (first, second) = (
        random_table(random),
        (LOCALES[at] for at in random.integers(len(LOCALES), size=2)),
    )
    saved = as_csv(table, first, random)
    trained = settled(lambda options: code(saved, options=options), first)
    assert contents(trained) == expected_of(table)
    for locale, rows in ((first, slice(None)), (first, slice(1)), (second, slice(None))):
        saved, given = (
            as_csv(table, locale, random, rows),
            {} if locale == first else {"date_order": locale[4]},
        )
        if locale != first and locale[0] in "\t|":  # Such a file does not show that it is from elsewhere.
            given["decimal"] = locale[1]
        found = settled(lambda options: score(trained, saved, **given | options), locale)[0]  # noqa: B023
        assert found == [one.codes[rows].tolist() for one in trained.coded]


@pytest.mark.parametrize("seed", range(12))
def test_typed_files_come_back_the_same_and_score_alike(seed, tmp_path):
    table = random_table(np.random.default_rng(seed))
    files = typed_files(table, tmp_path)
    trained = code(files["parquet"])
    for form, saved in files.items():
        assert contents(code(saved)) == expected_of(table), form
        assert score(trained, saved)[0] == [one.codes.tolist() for one in trained.coded], form


@pytest.mark.parametrize("seed", range(10))
def test_neither_the_order_of_rows_nor_the_other_columns_bear_on_a_column(seed, small_chunks):
    random = np.random.default_rng(seed)
    table = random_table(random)
    for name, cells in list(table.items())[1:]:
        part = {
            "outcome": table["outcome"],
            name: cells[::-1],
            "noise": ["NA", 1, "None"] * (len(cells) // 3),
        }
        assert contents(code(as_csv(part, LOCALES[0], random)))[name] == expected_of(part)[name]


@pytest.mark.parametrize("separator", ",;")
def test_a_wide_table_reads_as_its_columns_do_one_by_one(separator, monkeypatch):
    random = np.random.default_rng(0)
    pools = [
        ["1", "2", ""],
        ["0.5", "1.234", "7"],
        ["1.5", "1.50"],
        ["1.50", "2.25"],
        ["1", "2", "3", "-999"],
        ["07", "8"],
        ["a", "1"],
        ["1e3", "-2"],
        [""],
        ["low", "high", "Zürich", ""],
        ["low", " high", "Zu\N{COMBINING DIAERESIS}rich"],
        ["yes", "no", "?"],
        ["yes", "no", "NULL"],
        ["inf", "-INF"],
        ["true", "false"],
        ["None", "missing"],
        list("abcdefghijklmnop"),
    ]
    columns = [random.choice(pools[at % len(pools)], 40) for at in range(108)]
    lines = [[f"x{at}" for at in range(107)] + ["zip"], *zip(*columns, strict=True)]
    text = "\n".join(map(separator.join, lines))
    quick, coded = read(text), code(text)
    monkeypatch.setattr("bnserve.data.schema.gathering._WIDE", 1_000)
    pd.testing.assert_frame_equal(quick[0], read(text)[0])
    assert quick[1] == read(text)[1]
    assert [one.span for one in coded.columns] == [one.span for one in code(text).columns]
    assert contents(coded) == contents(code(text))


@given(
    st.lists(st.text("0123456789.,-+e ", max_size=20) | st.floats(allow_infinity=False).map(repr), min_size=1)
)
def test_the_kernel_reads_numbers_as_the_slow_parser_does(texts):
    numbers, shapes, _ = scanning.scan_numbers([pa.array(texts)])
    for text, number, shape in zip(map(str.strip, texts), numbers, shapes, strict=True):
        if shape not in (scanning.EMPTY, scanning.OTHER):
            assert number == float(text.replace(",", "."))
            assert (shape == scanning.CODE) == numerals.is_code(text)
            grouped = shape in (scanning.GROUPED_BY_POINT, scanning.GROUPED_BY_COMMA)
            assert shape == scanning.CODE or grouped == numerals.is_ambiguous(text)


@given(st.lists(st.text('ab,"', max_size=12), min_size=1, max_size=40).map("\n".join))
def test_the_kernel_cuts_cells_as_the_slow_reader_does(text):
    columns = scanning.cut_cells(f"{text}\n".encode(), ",", '"', False)
    if columns is not None:
        rows = [row or [""] for row in csv.reader(io.StringIO(f"{text}\n"))]
        assert [[cell or "" for cell in column.to_pylist()] for column in columns] == list(
            map(list, zip(*rows, strict=True))
        )


@given(st.lists(st.text(min_size=1) | st.none(), min_size=1), st.data())
def test_the_kernel_takes_texts_as_arrow_does(texts, data):
    codes = data.draw(st.lists(st.integers(-1, len(texts) - 1)))
    taken = scanning.take_texts(pa.array(texts, pa.string()), np.array(codes, np.int16))
    assert taken.to_pylist() == [[*texts, None][at] for at in codes]
