"""A row gets the same states whichever way it comes, alone or among many."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnserve import BayesNetClassifier
from bnserve.bayes_net import BayesNet
from bnserve.core.network import GAP_STATE, Variable, bin_names
from bnserve.data.encoding.encoder import Encoder
from bnserve.data.options import ColumnOverride
from bnserve.data.schema.coding import code_frame
from bnserve.data.schema.date_bins import with_date_names
from bnserve.errors import BnserveError
from bnserve.formats.interchange import export_model, import_model
from tests.engine.data.tools import code, column_of, contents, encoder_for, read, score

LAB = column_of(["<0.5", "0.5", "0.7", "1.2", "3", "9.5", "200", "> 200", "<=0.5", ""])


def test_results_beyond_a_limit_rank_beyond_the_measured_ones():
    table = code(LAB, "y")
    assert table.coded[0].codes.tolist() == [0, 1, 2, 3, 4, 5, 6, 7, 1, -1]
    assert score(table, "x\n>200\n200\n<0.5\n", "y")[0] == [[7, 6, 0]]
    assert encoder_for(table, "y").encode([{"x": "<0.5"}, {"x": 0.5}]).codes.tolist() == [[0, 1]]


def test_limits_may_have_a_decimal_comma():
    assert contents(code(LAB.replace(".", ","), "y")) == contents(code(LAB, "y"))


def test_a_limit_is_text_where_training_had_none():
    with pytest.raises(BnserveError, match="'<5' is not a number"):
        score(code(column_of([1, 4, 9]), "y"), "x\n<5\n", "y")


def test_ranges_and_classes_with_signs_stay_names():
    assert code(column_of(["<30", ">30", "30"]), "y").coded[0].states == ("30", "<30", ">30")
    assert code(LAB, "x").coded[0].states[-2:] == ("<=0.5", "> 200")


@pytest.mark.parametrize(
    "text",
    [LAB, "x;y\n3.100;a\n2,5;b\n", "x,y\n13/01/2024,a\n01/02/2024,b\n"],
    ids=["limits", "marks", "dates"],
)
def test_a_model_of_read_table_reads_cells_as_one_of_the_file(text):
    assert code_frame(read(text)[0], target="y").columns == code(text, "y").columns


def test_a_text_column_does_not_set_the_decimal_mark_of_a_few_rows():
    text = 'x,ticked,y\n1.234,"1,2",a\n2.345,"2,3",b\n0.5,none,a\n3.5,"1,2",b\n'
    table = code(text, "y")
    assert score(table, "".join(text.splitlines(True)[:3]), "y")[0][0] == score(table, text, "y")[0][0][:2]


def test_columns_keep_their_own_marks_in_a_few_rows():
    table = code("x;latitude;y\n3.100;52.52;a\n7,5;48.13;b\n9.000;50.11;b\n", "y")
    assert score(table, "x;latitude\n3.100;52.52\n", "y")[0][0] == [1]
    assert score(table, "x,latitude\n3.100,52.52\n7.5,48.13\n", "y")[0][0] == [0, 0]


def test_a_row_that_shows_no_mark_is_read_as_the_training_file_was():
    table = code("count;x;y\n5;1,5;a\n900;2;b\n", "y")
    assert score(table, "count;x\n1.234;2\n", "y")[0][0] == [1]
    assert score(table, "count;x\n1.234;2\n5;1,5\n", "y")[0][0] == [1, 0]


def test_single_precision_falls_in_the_bin_of_its_decimal():
    cuts = tuple((np.arange(-2000, 2000) * 7 / 1000).tolist())
    encoder = Encoder((), [Variable("x", bin_names(cuts), cuts)])
    frame = pd.DataFrame({"x": np.array([*cuts, np.inf, np.nan], np.float32)})
    assert encoder.encode(frame).codes.tolist() == [[*range(len(cuts) + 1), -1]]
    assert read(frame.to_parquet())[0]["x"].tolist()[:-2] == list(cuts)
    assert encoder.encode([{"x": np.float32(0.007)}]).codes.tolist() == [[2001]]


def test_single_precision_codes_are_named_as_typed():
    table = code_frame({"x": np.array([0.1, 0.7], np.float32)}, {"x": ColumnOverride(kind="categorical")})
    assert table.coded[0].states == ("0.1", "0.7")


def test_a_frame_is_read_without_the_shortcut_into_pandas(monkeypatch):
    frame = pd.read_csv(io.StringIO("x,word\n1.5,a\n2,b\n"))
    expected = contents(code_frame(frame))
    monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays", raising=False)
    assert contents(code_frame(frame)) == expected


@pytest.mark.parametrize("learner", ["tan", "ensemble"])
def test_the_bins_of_a_date_are_named_by_dates(learner):
    frame = pd.DataFrame({"seen": pd.to_datetime(["2024-01-01", "2024-01-03"] * 30), "x": [1, 2, 2] * 20})
    fitted = BayesNetClassifier(learner).fit(frame, ["a", "b"] * 30)
    net = BayesNet(with_date_names(fitted.network_.model))
    bins = ["(-inf, 2024-01-02]", "(2024-01-02, inf)"]
    assert list(net.query().posteriors["seen"]) == bins
    expected = fitted.predict_proba(frame[["seen"]][:2].assign(x=np.nan))
    for one in (net, BayesNet(import_model(export_model(net.model, "json")[0])[0])):
        assert one.predict([{"seen": name} for name in bins]).posteriors == pytest.approx(expected)


def test_limits_among_the_strings_of_a_typed_file_are_numbers_too():
    frame = pd.DataFrame({"x": ["<0.5", ">20", *(f"{whole}.5" for whole in range(12))], "y": ["a", "b"] * 7})
    assert contents(code(frame.to_parquet(), "y")) == contents(code(frame.to_csv(index=False), "y"))


def test_a_comma_in_dollars_separates_thousands():
    assert score(code(column_of([4, 1234]), "y"), 'x\n"$1,234"\n"$1,5"\n', "y")[0] == [[1, 0]]


def test_dates_in_the_other_order_are_refused_with_the_option_that_reads_them():
    table = code(column_of(["13/01/2024", "20/07/2024"]), "y")
    with pytest.raises(BnserveError, match="`date_order`"):
        score(table, "x\n07/20/2024\n", "y")
    assert score(table, "x\n07/20/2024\n", "y", date_order="mdy")[0] == [[1]]


def test_ticked_boxes_are_no_decimals_beside_numbers_with_points():
    assert contents(code('x,boxes\n0.5,"1,2"\n2.25,3\n7.5,"1,3"\n'))["boxes"] == ["1,2", "3", "1,3"]
    assert contents(code('x,dose\n"0,5","1,2"\n"2,25",3\n'))["dose"] == [1.2, 3]


_MOMENT = pd.Timestamp("2024-01-01 10:00+02:00")
_CELLS = {
    "word": ["a", " A", "b", "new", "?", "", 1, 1.0, "1", True, 2**60 + 1, _MOMENT, None, np.nan, pd.NA],
    "size": [1, 2.5, "3", "1,5", "NA", np.float32(0.1), Decimal("0.1"), True, 10**400, None, np.nan],
}


@given(st.lists(st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in _CELLS.items()})))
def test_any_row_gets_the_same_states_alone_among_many_and_in_columns(rows):
    words = ("a", "b", "1", str(2**60), str(2**60 + 1), "2024-01-01T08:00:00", GAP_STATE)
    variables = [
        Variable("word", words, gap_state=True),
        Variable("size", (*bin_names((0.1, 2.5)), GAP_STATE), (0.1, 2.5), gap_state=True),
    ]
    alone = [Encoder((), variables).encode([row]).codes[:, 0].tolist() for row in rows]
    encoder, whole = Encoder((), variables), [at for at, row in enumerate(rows) if len(row) == 2]
    for copies in (1, 25, 25):
        assert encoder.encode(rows * copies).codes.T.tolist() == alone * copies
        columns = {name: [rows[at][name] for at in whole] * copies for name in _CELLS}
        assert encoder.encode(columns).codes.T.tolist() == [alone[at] for at in whole] * copies


def test_a_time_with_a_zone_is_the_same_category_as_a_cell_and_in_a_column():
    frame = pd.DataFrame({"x": [_MOMENT, _MOMENT + pd.Timedelta(hours=1)]})
    encoder = encoder_for(code_frame(frame, {"x": ColumnOverride(kind="categorical")}))
    assert encoder.encode(frame.to_dict("records")).codes.tolist() == [[0, 1]]


def test_a_decimal_comma_far_down_a_file_with_the_models_header_is_found():
    table, start = code(column_of([0.5, 1.2, 2.5, 1200]), "y"), "x,y\n" + "1200,a\n" * 50
    assert score(table, start + '"1,200",a\n"2,5",a\n', "y")[0][0][-2:] == [1, 2]
