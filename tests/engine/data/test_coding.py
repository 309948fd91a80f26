"""Which kind a column is, and how its values become codes."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bnserve.core.notices import in_words
from bnserve.data.options import ColumnOverride
from bnserve.data.schema.coding import code_frame
from bnserve.data.schema.levels import MAX_LEVELS
from bnserve.errors import BnserveError, LimitError
from tests.engine.data.tools import CLINIC, code, column_of, contents, read


def coded(values, name="x", target=None, **override):
    """The one column of a frame, or None if it is left out, and the warnings."""
    table = code_frame(pd.DataFrame({name: values}), {name: ColumnOverride(**override)}, target)
    return next(iter(table.coded), None), " ".join(in_words(table.warnings))


def kind_in_file(values, **override):
    return code(column_of(values), "y", x=override).columns[0].kind


def test_types_decide_the_kinds_of_a_frame():
    frame = pd.DataFrame(
        {
            "text": ["1", "2", None],
            "objects": pd.Series(["b", "a", np.nan], dtype=object),
            "category": pd.Categorical([10, 9, None], [10, 3, 9]),
            "flag": pd.array([True, False, None]),
            "whole": pd.array([1, 2, None]),
            "boxed": pd.Series([1, 2.5, None], dtype=object),
            "small": np.array([1, 2, np.nan], np.float32),
            "sparse": pd.arrays.SparseArray([1, 2, np.nan]),
            7: pd.to_datetime(["1970-01-02", "1970-01-03", None]).date,
        }
    )
    assert contents(code_frame(frame)) == {
        "text": ["1", "2", None],
        "objects": ["b", "a", None],
        "category": ["10", "9", None],
        "flag": ["true", "false", None],
        **{name: [1, 2, None] for name in ("whole", "small", "sparse", "7")},
        "boxed": [1, 2.5, None],
    }


@given(st.permutations(["b", "A1", "10", "9", "é", "b", "-1"]), st.sampled_from([object, "str", "category"]))
def test_states_are_sorted_whatever_the_order_and_type(values, dtype):
    assert coded(pd.Series(values, dtype=dtype))[0].states == ("-1", "9", "10", "A1", "b", "é")


def test_spellings_of_one_value_are_one_state():
    assert coded(pd.Series([1, 1.0, "1", " 1 ", True, "true"], dtype=object))[0].states == ("1", "true")
    assert coded(["250.0", "250.00", "250.0"])[0].states == ("250.0", "250.00")
    assert code(column_of(["250.0", "250.00"]), x={"kind": "categorical"}).coded[0].states == (
        "250.0",
        "250.00",
    )


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([1, 0], (0, 1)),
        (["1", "0"], ("0", "1")),
        ([1, None, 0], (0, 1)),
        ([True, False], (False, True)),
        ([0.5, 2], (0.5, 2)),
    ],
)
def test_labels_come_back_as_typed(values, labels):
    rows = [{"y": value} for value in values]
    for table in (code(json.dumps(rows), "y"), code_frame(pd.DataFrame(rows), target="y")):
        assert repr(table.coded[0].labels) == repr(labels)


def test_classes_in_a_file_keep_their_spelling():
    assert code("x,y\n1,1\n2,\n3,0\n", "y").coded[1].labels == (0, 1)
    assert code("x,y\n1,10%\n2,5%\n", "y").coded[1].labels == ("10%", "5%")
    assert code("x,y\n1,2024-01-02\n2,2024-01-01\n", "y").coded[1].labels == ("2024-01-01", "2024-01-02")


@pytest.mark.parametrize(
    ("values", "states"),
    [
        (["Yes", "YES", "yes", "Yes", "No", "no", "no"], ("no", "Yes")),
        (["M", "m", "F", "f", "M", "F"], ("F", "M")),
        (["CA", "ca", "CA", "NY"], ("CA", "NY")),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
        (["AaBb", "AABB", "aabb"], ("AABB", "AaBb", "aabb")),
        (["mW", "MW"], ("MW", "mW")),
        (["A"] * 99 + ["a", "B"], ("A", "B")),
    ],
)
def test_letter_case_matters_only_in_codes(values, states):
    column, warnings = coded(values)
    assert column.states == states
    assert "`case_sensitive`" in warnings
    assert len(coded(values, case_sensitive=True)[0].states) == len(set(values))
    assert len(coded(values, case_sensitive=False, keep=True)[0].states) == len(
        {value.lower() for value in values}
    )


def test_missing_values_replace_the_usual_ones():
    text = "zone,n\nNA,1\nEU,-99.0\n?,2\nx,3\n"
    expected = {"zone": ["NA", "EU", "?", None], "n": [1, None, 2, 3]}
    assert contents(code(text, options={"missing_values": ("X", -99)})) == expected
    assert contents(code_frame(read(text, missing_values=["X", -99])[0])) == expected
    assert contents(code(text, zone={"missing_values": ("x",)}, n={"missing_values": (-99,)})) == expected


@pytest.mark.parametrize("repeats", [1, 20])
def test_a_file_tells_numbers_from_codes(repeats):
    numbers = [f"{number}.5" for number in range(60)] * repeats
    assert kind_in_file([*numbers, " ", "?", "NA", "#DIV/0!", "inf"]) == "numeric"
    assert kind_in_file(["NA"] * 3000 + numbers) == "numeric"
    for code_like in ("007", " 007", "1" * 18):
        assert kind_in_file([*numbers, code_like], keep=True) == "categorical"
    assert kind_in_file([*numbers, "007"], kind="numeric") == "numeric"


def test_stray_text_in_numbers_is_reported():
    text = column_of([1, 2, 3, "n.d.", 5])
    assert "'n.d.'" in in_words(code(text).warnings)[0]
    with pytest.raises(BnserveError, match=r"Column 'x', row 4: 'n\.d\.' is not a number"):
        code(text, x={"kind": "numeric"})


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1", "2", "3"], "categorical"),
        ([f"{number}.5" for number in range(12)] + [" "], "numeric"),
        ([1.5, "?", "2.5"], "numeric"),
        ([str(10_000 + number) for number in range(12)], "categorical"),
        ([f"{number}.0" for number in range(40)] * 3 + ["39.00"], "categorical"),
    ],
)
def test_strings_in_a_typed_file_are_numbers_only_if_they_look_like_quantities(values, kind):
    assert code(json.dumps([{"x": value} for value in values])).columns[0].kind == kind


def test_a_column_takes_its_decimal_mark_from_the_file():
    assert contents(code("a;b\n1,234;0,5\n987;1\n"))["a"] == [1.234, 987]
    assert contents(code("a;b\n1.234;0,5\n987;1\n"))["a"] == [1234, 987]
    assert "'1.234', with a thousands separator" in in_words(code("a;b\n1.234;0,5\n987;1\n").warnings)[0]
    assert contents(code("a;b\n1,234;x\n987;y\n", options={"decimal": "."}))["a"] == [1234, 987]
    late = "a;b\n" + "".join(f"{number};0,5\n" for number in range(500)) + "1.234;1\n"
    assert contents(code(late, a={"keep": True}))["a"][-1] == 1234


def test_dates_in_no_clear_order_are_reported_and_not_guessed():
    text = column_of(["01/02/2024", "03/04/2024"])
    with pytest.raises(BnserveError, match=r"Column 'x': .*'01/02/2024' or '03/04/2024'.*`date_order`"):
        code(text)
    assert contents(code(text, x={"date_order": "dmy"}))["x"] == [19754, 19816]
    assert contents(code(text, options={"date_order": "mdy"}))["x"] == [19724, 19786]
    with pytest.raises(BnserveError, match="'13/02/2024' or '02/13/2024'"):
        code(column_of(["13/02/2024", "02/13/2024"]))


RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("x", ["k"] * 5, "single value"),
        ("x", [7.5] * 5, "single value"),
        ("x", [None] * 5, "empty"),
        ("x", np.arange(20), "numbers the rows"),
        ("x", RANDOM.permutation(3000)[:1000] + 1e6, "numbers the rows"),
        ("x", [*range(200), 7, 7], "numbers the rows"),
        ("patientId", RANDOM.integers(0, 10**9, 50), "numbers the rows"),
        ("x", [f"name {row}" for row in range(20)], "rarely repeat"),
        ("x", pd.Series(np.arange(220_000)).astype(str), "rarely repeat"),
        ("x", [[1], {"a": 1}], "lists or objects"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_useless_columns_are_left_out_with_a_warning(name, values, reason):
    column, warnings = coded(values, name)
    assert column is None
    assert f"Column {name!r} is left out" in warnings
    assert reason in warnings


@pytest.mark.parametrize(
    "values",
    [
        np.arange(19),
        np.arange(100) / 8,
        np.sort(RANDOM.choice(200_000, 900, replace=False)),
        RANDOM.integers(0, 3000, 1000),
        pd.date_range("2024-01-01", periods=50),
        ["k", None, "k"],
        [1, None, 1],
    ],
)
def test_measurements_and_informative_gaps_are_spared(values):
    assert coded(values)[0] is not None


def test_overrides_bring_columns_back_or_leave_them_out():
    names = [f"name {row}" for row in range(99)]
    assert coded(np.arange(50), kind="numeric")[0].levels == coded(np.arange(50), keep=True)[0].levels == 50
    assert coded(names, kind="categorical")[0].levels == 99
    assert coded([1, 2], kind="ignored") == (None, "")
    assert "name" not in repr(code_frame(pd.DataFrame({"x": names})).columns).replace("name=", "")
    with pytest.raises(LimitError, match="'x' has 32,000 distinct values"):
        coded(np.arange(32_000), kind="categorical")


def test_rare_values_of_a_wide_column_are_pooled():
    values = ["(other)", "(gap)"] * 100 + [f"rare {row}" for row in range(60)]
    column, warnings = coded(values)
    assert column.states == ("\\(gap)", "(other)", "((other))")
    assert np.bincount(column.codes).tolist() == [100, 100, 60]
    assert len(column.column.pooled) == 60
    assert "`pool`" in warnings
    assert coded(values, pool=False)[0].levels == coded(values, target="x")[0].levels == 62


@given(st.lists(st.floats() | st.integers(-3, 3), min_size=1))
def test_each_distinct_number_is_a_level(values):
    finite = sorted({value for value in values if np.isfinite(value)})
    column = coded(np.array(values, float), keep=True)[0]
    if finite:
        assert column.lows.tolist() == column.highs.tolist() == finite
        assert column.codes.tolist() == [
            -1 if value != value else finite.index(min(max(value, finite[0]), finite[-1])) for value in values
        ]
    else:
        assert column is None


@given(
    st.lists(st.integers(0, 200), min_size=1),
    st.sampled_from([(0, "u1"), (-100, "i1"), (-129, "i2"), (2**40, "i8")]),
)
def test_integers_get_the_levels_of_their_floats(values, start):
    integers = (np.array(values) + start[0]).astype(start[1])
    ours, floats = coded(integers, keep=True)[0], coded(integers.astype(float), keep=True)[0]
    assert (ours.codes.tolist(), ours.lows.tolist()) == (floats.codes.tolist(), floats.lows.tolist())


def test_many_numbers_share_levels_by_quantile():
    values = np.random.default_rng(1).lognormal(size=10 * MAX_LEVELS)
    column = coded(values)[0]
    assert set(np.bincount(column.codes)) == {10}
    assert ((column.lows[column.codes] <= values) & (values <= column.highs[column.codes])).all()
    assert (column.highs[:-1] < column.lows[1:]).all()


def test_cuts_close_bins_at_the_top():
    assert coded([1, 10, 10.000001, 20, 25, None], cuts=(10, 20))[0].codes.tolist() == [0, 0, 1, 1, 2, -1]
    target = coded(np.arange(50) / 2, target="x", cuts=(10,))[0]
    assert target.labels == target.states == ("(-inf, 10]", "(10, inf)")


@pytest.mark.parametrize(
    ("values", "settings", "message"),
    [
        ([f"c{row}" for row in range(1001)] * 2, {"target": "x"}, "1,001 classes"),
        ([None, None], {"target": "x"}, "empty in every row"),
        ([1, 2], {"target": "xx"}, "'xx' is not a column.*Did you mean 'x'"),
        ([1, 2], {"target": "x", "kind": "ignored"}, "cannot be ignored"),
        ([1, 2], {"cuts": (2, 1)}, "increasing"),
        ([1, 2], {"cuts": (1,), "kind": "categorical"}, "cannot both"),
        ([], {}, "no rows"),
    ],
)
def test_a_request_that_does_not_fit_is_refused(values, settings, message):
    with pytest.raises(BnserveError, match=message):
        coded(values, **settings)


def test_columns_must_exist_and_differ():
    with pytest.raises(BnserveError, match="Did you mean 'dose'"):
        code(CLINIC, doze={"kind": "ignored"})
    with pytest.raises(BnserveError, match="repeats the column '1'"):
        code_frame(pd.DataFrame([[1, 2]], columns=[1, "1"]))


@pytest.mark.parametrize("count", [3, 40_000])
def test_a_group_column_is_coded_whatever_it_holds(count):
    names = [f"p{row}" for row in range(count)]
    values = [*names, "P0 ", "", "?"]
    for table in (code(column_of(values), "y", ["x"]), code_frame({"x": values}, keep=["x"])):
        group = table.coded[0]
        assert (group.column.kind, group.states, group.codes.dtype) == ("ignored", (), np.int32)
        assert len(set(group.codes[:count])) == count
        assert group.codes[count:].tolist() == [group.codes[0], -1, -1]


def test_a_column_may_change_its_looks_in_a_late_block(small_chunks, monkeypatch):
    monkeypatch.setattr("bnserve.data.schema.gathering.MOST_INDEXED", 50)
    rows = ["1,1,,a"] * 300 + [f"{row}.5,x,{row},b{row % 40}" for row in range(200)]
    table = code("\n".join(["a,b,c,d", *rows]), c={"keep": True})
    assert {name: [values[0], values[-1]] for name, values in contents(table).items()} == {
        "a": [1, 199.5],
        "b": ["1", "x"],
        "c": [None, 199],
        "d": ["a", "b39"],
    }


def test_a_long_file_is_not_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("bnserve.data.files.content.CHUNK_BYTES", 2**18)
    monkeypatch.setattr("bnserve.data.schema.gathering._HELD_BYTES", 2**18)
    path = tmp_path / "long.csv"
    rows = "".join(",".join([f"{row}.125", "a long category"] * 10) + "\n" for row in range(5000))
    path.write_text(",".join("abcdefghijklmnopqrst") + "\n" + rows * 20)
    code(CLINIC)
    tracemalloc.start()
    try:
        assert code(path).rows == 100_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


def test_measurements_with_stray_words_are_not_called_free_text():
    told = " ".join(in_words(code(column_of([*(row / 7 for row in range(40)), *"wxyz"]), "y").warnings))
    assert "'w', 'x'" in told
    assert "some of its numbers or dates cannot be read" in told
    assert "free text" not in told


def test_a_column_that_weighs_or_orders_the_rows_keeps_its_exact_numbers():
    columns = {"w": np.array([0.25, np.nan, 3]), "t": np.array(["1970-01-03", "1970-01-02", None], object)}
    table = code_frame(columns, exact=["w", "t"])
    assert not table.coded and {column.kind for column in table.columns} == {"ignored"}
    np.testing.assert_array_equal([table.numbers["w"], table.numbers["t"]], [columns["w"], [2, 1, np.nan]])


@pytest.mark.parametrize("spell", [int, "p{}".format])
@pytest.mark.parametrize(("ids", "rows"), [(5_000, 15_000), (5_000, 5_400)])
def test_a_repeated_id_keeps_a_code_for_each_value(spell, ids, rows):
    numbers = np.arange(rows) % ids
    codes = code_frame(pd.DataFrame({"id": list(map(spell, numbers))})).ids["id"]
    assert len(set(codes)) == len(set(zip(codes, numbers, strict=True))) == ids
