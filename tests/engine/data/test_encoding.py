"""What the cells of rows to be scored mean."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnserve.core.network import Variable
from bnserve.core.notices import in_words
from bnserve.data.encoding.encoder import Encoder
from bnserve.data.schema.coding import code_frame
from bnserve.errors import BnserveError
from tests.engine.data.tools import code, column_of, encoder_for, score

TRAINING = """colour,size,zone,dose,id,y
red,1,NA,10,k,yes
blue,2,EU,20,k,no
green,3,EU,30,k,no
"""
TABLE = code(TRAINING, "y", size={"kind": "categorical"})
ENCODER = encoder_for(TABLE, "y", gap_states=["zone", "dose"])
NAMES = ["colour", "size", "zone", "dose"]


def codes_of(row, encoder=ENCODER, **options):
    """One row's codes and warnings, which must be the same alone and among many."""
    one, many = encoder.encode([row], **options), encoder.encode([row] * 50, **options)
    assert many.codes.tolist() == np.repeat(one.codes, 50, axis=1).tolist()
    assert (in_words(many.warnings), many.gaps, many.unseen) == (
        in_words(one.warnings),
        50 * one.gaps,
        50 * one.unseen,
    )
    return one.codes[:, 0].tolist(), " ".join(in_words(one.warnings))


def state(values, cell, **override):
    table = code(json.dumps([{"x": value} for value in values]), x=override)
    found = codes_of({"x": cell}, encoder_for(table))[0][0]
    return None if found < 0 else table.coded[0].states[found]


def test_order_and_extra_keys_do_not_matter():
    row = {"dose": 20, "y": "maybe", "zone": "NA", "ref": "k7", "id": [], "size": 1, "colour": "red"}
    assert codes_of(row) == ([2, 0, 1, 1], "")
    codes = ENCODER.encode([row] * 30).codes
    assert (codes.dtype, codes.flags.c_contiguous) == (np.int16, True)
    assert ENCODER.encode([]).codes.shape == (4, 0)


@pytest.mark.parametrize("gap", [None, "", " ", "?", float("nan"), pd.NA])
def test_a_gap_is_not_an_absent_key(gap):
    row = dict.fromkeys(NAMES, gap)
    assert codes_of(row) == ([-1, -1, 2, 3], "")
    assert codes_of(row, gaps="unknown") == codes_of({}) == ([-1] * 4, "")
    assert (ENCODER.encode([row]).gaps, ENCODER.encode([{}]).gaps) == (4, 0)


def test_the_names_of_states_are_read_back():
    assert codes_of({"zone": "(gap)", "dose": "(gap)"})[0] == [-1, -1, 2, 3]
    assert codes_of({"dose": "(10, 20]"})[0][3] == 1


def test_an_unseen_value_is_summed_out_and_named():
    encoded = ENCODER.encode([{"colour": "violet", "zone": "US"}, {"colour": "red"}])
    assert encoded.codes[[0, 2]].tolist() == [[-1, 2], [-1, -1]]
    assert encoded.unseen == 2
    assert "'colour'" in in_words(encoded.warnings)[0]
    assert "'violet'" in in_words(encoded.warnings)[0]


def test_warnings_are_bounded():
    frame = pd.DataFrame({f"x{column}": ["a", "b"] for column in range(100)})
    new = pd.DataFrame({name: [f"new {row}" for row in range(500)] for name in frame})
    warnings = in_words(encoder_for(code_frame(frame)).encode(new).warnings)
    assert len(warnings) == 11
    assert max(map(len, warnings)) < 200


@pytest.mark.parametrize(
    ("values", "cell", "expected"),
    [
        *((["1", "2"], cell, "1") for cell in (1, 1.0, "1", "1.0", " 1", True, np.int8(1))),
        *(([True, False], cell, "true") for cell in (True, "true", "TRUE", 1)),
        (["true", "1"], True, "true"),
        (["true", "1"], 1, "1"),
        (["1", "2"], "01", None),
        (["1", "2"], 10**400, None),
        (["007", "008"], "007", "007"),
        (["007", "008"], 7, None),
        (["250.0", "250.00"], "250.00", "250.00"),
        (["250.0", "250.00"], 250, None),
        (["250.0", "250.00", "4"], "4.0", None),
        (["Yes", "No"], "YES ", "Yes"),
        (["café", "tea"], "CAFE\N{COMBINING ACUTE ACCENT}", "café"),
        (["AA", "Aa", "BB"], "Aa", "Aa"),
        (["AA", "Aa", "BB"], "bb", None),
        (["(gap)", "x"], "(gap)", "\\(gap)"),
        (["a"] * 99 + [f"rare {row}" for row in range(60)], "RARE 7", "(other)"),
        (["a"] * 99 + [f"rare {row}" for row in range(60)], "rare 77", None),
    ],
    ids=lambda value: str(value)[:15],
)
def test_which_state_a_cell_names(values, cell, expected):
    assert state(values, cell) == expected


@pytest.mark.parametrize(
    ("dose", "bin"),
    [
        (-1e9, 0),
        (10, 0),
        (10.000001, 1),
        ("20", 1),
        ("20,5", 2),
        (10**400, 2),
        (float("inf"), 2),
        ("NA", 3),
        (True, 0),
    ],
    ids=lambda value: str(value)[:9],
)
def test_bins_are_closed_at_the_top_and_open_at_the_ends(dose, bin):
    assert codes_of({"dose": dose})[0][3] == bin


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"dose": 1}, {"dose": "lots"}], "Column 'dose', row 2: 'lots' is not a number"),
        (pd.DataFrame({"dose": ["1"] * 99 + ["lots"]}), "Column 'dose', row 100: 'lots' is not a number"),
        (pd.DataFrame({"dose": pd.to_datetime(["2024-01-01"])}), "'2024-01-01' is not a number"),
        ([{"dose": "1,234"}], "`decimal`"),
        ([{"colour": ["red"]}], "Column 'colour', row 1: .*not a list"),
        ([{"dose": {"mg": 1}}], "list or an object is not a number"),
        ([{"colour": "red"}, {"hue": "red"}], "Row 2 has none of the model's columns"),
        (pd.DataFrame({"hue": ["red"]}), "none of the model's columns"),
        (pd.DataFrame([["red", "blue"]], columns=["colour"] * 2), "repeats the column 'colour'"),
        ([{}, 3], "Row 2 must be an object"),
        ({"colour": "red"}, "list of rows"),
        (5, "list of objects"),
    ],
)
def test_wrong_input_is_refused(rows, message):
    with pytest.raises(BnserveError, match=message):
        ENCODER.encode(rows)


def test_keys_are_matched_loosely_and_near_misses_are_named():
    assert codes_of({" COLOUR": "red"}) == ([2, -1, -1, -1], "")
    assert codes_of({"Colour": "blue", "colour": "red"})[0][0] == 2
    assert (
        "'color' is not a column of the model, and is not used. Did you mean 'colour'?"
        in codes_of({"color": "red", "size": 1})[1]
    )
    assert codes_of({"color": "red", **dict.fromkeys(NAMES)})[1] == ""
    assert encoder_for(code_frame(pd.DataFrame({0: [1, 2]}))).encode(
        pd.DataFrame({0: [2]})
    ).codes.tolist() == [[1]]


def test_a_file_names_its_absent_columns():
    assert "absent, and are summed out: 'size', 'zone'" in score(TABLE, "colour,dose\nred,1\n", "y")[1]


def test_a_prediction_file_is_read_by_the_schema():
    table = code("zip,zone,n\n01234,NA,1\n12345,EU,2\n")
    assert score(table, "zip,zone,n\n12345,NA,NA\n") == ([[1], [1], [-1]], "")
    dated = code(column_of(["13/01/2024", "01/02/2024", "20/02/2024"]), "y")
    assert score(dated, "x\n01/02/2024\n2024-01-02\n", "y")[0] == [[1, 0]]
    with pytest.raises(BnserveError, match="row 1: '02/13/2024' is not a date in the order 'dmy'"):
        score(dated, "x\n02/13/2024\n", "y")
    assert score(dated, "x\n02/13/2024\n", "y", date_order="mdy")[0] == [[2]]
    commas = code("x;y\n0,5;a\n1,234;b\n5;a\n", "y")
    assert score(commas, "x\n1,234\n1.234\n", "y")[0] == [[1, 1]]
    assert score(table, "zip,n\nnone,-1\n", missing_values=("none", -1))[0] == [[-1], [-1], [-1]]


def test_unused_categories_cannot_be_errors():
    frame = pd.DataFrame({"dose": pd.Categorical(["20"], ["20", "lots"])})
    assert ENCODER.encode(frame).codes[3].tolist() == [1]


rows = st.fixed_dictionaries(
    {
        "colour": st.sampled_from(["red", "Blue ", "violet", "", None]),
        "size": st.sampled_from([1, 3, 7, 200, -1, None]),
        "zone": st.sampled_from(["NA", "EU", "?", None]),
        "dose": st.none() | st.integers(-5, 200) | st.floats(-50, 50),
    }
)


@given(st.lists(rows, min_size=1, max_size=40))
def test_every_carrier_gives_the_same_codes(rows):
    encoder, frame = encoder_for(TABLE, "y"), pd.DataFrame(rows)
    expected = np.hstack([encoder.encode([row]).codes for row in rows]).tolist()
    reordered = [dict(reversed(row.items())) if at % 2 else row for at, row in enumerate(rows)]
    columns = {name: [row[name] for row in rows] for name in NAMES}
    for data in (
        rows,
        reordered,
        frame,
        frame.astype("category"),
        frame.astype(object),
        columns,
        pa.table(columns),
    ):
        assert encoder.encode(data).codes.tolist() == expected
    for saved in (frame.to_csv(index=False), frame.to_parquet(), json.dumps(rows)):
        assert score(TABLE, saved, "y")[0] == expected


def test_evidence_is_read_strictly():
    assert [
        ENCODER.state_of(*asked) for asked in [(0, "RED"), (0, None), (2, None), (2, "(gap)"), (3, 15)]
    ] == [2, -1, 2, 2, 1]
    with pytest.raises(BnserveError, match=r"'colour' has no state 'rad'\. Did you mean 'red'"):
        ENCODER.state_of(0, "rad")
    with pytest.raises(BnserveError, match="Node 'dose': 'lots' is not a number"):
        ENCODER.state_of(3, "lots")


def test_an_imported_node_matches_case_only_where_it_must():
    states = ("TRUE", "FALSE", "a", "A", " a", "?", "None")
    encoder = Encoder((), [Variable("n", states)], also_known=["other"])
    assert [encoder.state_of(0, cell) for cell in (*states, True, "false", "none")] == [*range(7), 0, 1, 6]
    assert codes_of({"other": 1}, encoder) == ([-1], "")
