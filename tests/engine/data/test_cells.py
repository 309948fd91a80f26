"""Numbers and dates as text, and the kernels against plain twins."""

from bisect import bisect_left
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnserve.core.column import Column
from bnserve.data.cells.converting import from_arrow
from bnserve.data.cells.dates import date_text, parse_date
from bnserve.data.cells.lookup import bin_numbers, translate
from bnserve.data.cells.meaning import gaps_of, to_cell
from bnserve.data.cells.numerals import parse_number
from bnserve.data.cells.parsing import Scale, read_numbers
from bnserve.data.cells.scanning import Vocabulary, index_texts
from bnserve.errors import BnserveError


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        ("1.5", ",", 1.5),
        ("1,5", ".", 1.5),
        ("0,123", None, 0.123),
        ("1.234", None, 1.234),
        ("1.234", ",", 1234),
        ("1,234", ",", 1.234),
        ("1,234", ".", 1234),
        ("1,234", "either", 1.234),
        ("1.234", "either", 1.234),
        ("1,234,567", None, 1234567),
        ("1.234,5", None, 1234.5),
        ("1'234.5", None, 1234.5),
        ("12,34,567", None, 1234567),
        ("\N{MINUS SIGN}2,5e-1", None, -0.25),
        ("($1,200.00)", None, -1200),
        ("7 €", None, 7),
        ("12.5%", None, 0.125),
        ("1,2,3", None, None),
        ("1_000", None, None),
        ("0x1F", None, None),
        ("$56.7M", None, None),
        ("12 34", None, None),
    ],
)
def test_numbers(text, decimal, number):
    assert parse_number(text, decimal) == number


@pytest.mark.parametrize(
    ("text", "order", "moment"),
    [
        ("2024/1/31", None, "2024-01-31"),
        ("31.01.2024", None, "2024-01-31"),
        ("1/31/24", None, "2024-01-31"),
        ("01/02/2024", "dmy", "2024-02-01"),
        ("01/02/2024", "mdy", "2024-01-02"),
        ("31-Jan-24", None, "2024-01-31"),
        ("Wed, Jan 31st, 2024 12:05 AM", None, "2024-01-31T00:05:00"),
        ("2024-01-31T01:30:00.25+02:00", None, "2024-01-30T23:30:00.250000"),
        ("31/01/2024", "mdy", None),
        ("2024-02-30", None, None),
        ("1.2.10", None, None),
        ("10-19", None, None),
    ],
)
def test_dates(text, order, moment):
    days = parse_date(text, order)
    assert (None if days is None else date_text(days)) == moment


def test_what_can_be_read_two_ways_is_not_guessed():
    with pytest.raises(BnserveError, match="`decimal`"):
        parse_number("1,234", None)
    with pytest.raises(BnserveError, match="`date_order`"):
        parse_date("01/02/2024", None)


def outcome(read):
    try:
        return [repr(float(number)) for number in read()]
    except BnserveError:
        return "refused"


pieces = st.lists(
    st.sampled_from(["0", "1", "23", "456", ".", ",", "-", "+", "e", " ", "inf", "nan", "NA"]), max_size=4
)


@given(st.lists(pieces.map("".join), min_size=1, max_size=3), st.sampled_from([None, ".", ",", "either"]))
def test_a_column_of_numbers_reads_as_its_cells_do(texts, decimal):
    scale = Scale(Column("x", "numeric", decimal=decimal), gaps_of(None, True))
    for some in [texts, *([text] for text in texts)]:
        whole = outcome(lambda some=some: read_numbers(from_arrow(pa.array(some)), scale))
        assert whole == outcome(lambda some=some: [scale.read(to_cell(text)) for text in some])


@given(st.lists(st.datetimes(datetime(1800, 1, 1), datetime(2200, 1, 1)), min_size=1))
def test_a_date_is_the_same_number_in_every_type(moments):
    scale = Scale(Column("x", "numeric", dates=True), gaps_of(None, True))
    texts = [moment.isoformat() for moment in moments]
    expected = [scale.read(text) for text in texts]
    for array in (pa.array(texts), pa.array(moments)):
        assert read_numbers(from_arrow(array), scale).tolist() == expected


@given(st.lists(st.floats()), st.sets(st.floats(allow_nan=False, allow_infinity=False), max_size=20))
def test_binning_equals_bisection(numbers, cuts):
    cuts = sorted(cuts)
    expected = [-7 if number != number else bisect_left(cuts, number) for number in numbers]
    assert bin_numbers(np.array(numbers), np.array(cuts), -7).tolist() == expected


@given(
    st.lists(st.integers(-128, 127)), st.lists(st.integers(-9, 9), min_size=1), st.sampled_from(["i1", "i8"])
)
def test_translating_equals_indexing(codes, table, dtype):
    expected = [table[code if 0 <= code < len(table) else -1] for code in codes]
    assert translate(np.array(codes, dtype), np.array(table)).tolist() == expected


@given(
    st.lists(
        st.none() | st.lists(st.sampled_from(["", "\0", "a", "é", "abcdefgh"]), max_size=4).map("".join)
    ),
    st.integers(1, 30),
)
def test_indexing_equals_a_dict(texts, most):
    positions = {}
    expected = [positions.setdefault(text or "", len(positions)) for text in texts]
    for kind in (pa.string(), pa.large_string()):
        found = index_texts(pa.array(["cut off", *texts], kind)[1:], most)
        assert (found and found[0].tolist()) == (expected if len(positions) <= most else None)


_WORDS = st.builds(str.__add__, st.sampled_from(["", "a long stem, "]), st.text("a\0é", max_size=2))


@given(st.dictionaries(_WORDS, st.integers(-5, 300), min_size=1), st.data())
def test_a_vocabulary_reads_as_a_dictionary_does_or_not_at_all(codes, data):
    texts = data.draw(st.lists(st.sampled_from(list(codes)))) + data.draw(
        st.lists(_WORDS | st.none(), max_size=1)
    )
    expected, out = [codes.get(text or "") for text in texts], np.empty(len(texts), np.int16)
    is_read = Vocabulary(codes).read(pa.array(["cut off", *texts])[1:], out)
    assert (out.tolist() if is_read else None) == (None if None in expected else expected)
