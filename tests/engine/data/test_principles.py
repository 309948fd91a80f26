"""A table that invites a wrong guess is read rightly, or refused with the option that settles it."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bnserve import BayesNetClassifier, learn_network
from bnserve.core.notices import in_words
from bnserve.data.description import describe_file
from bnserve.data.schema.coding import code_frame
from bnserve.errors import BnserveError
from tests.engine.data.tools import code, column_of, contents, encoder_for, read, score, workbook

MEASURED = [f"{20 + row * 0.37:.2f}" for row in range(60)]


def told(table):
    return " ".join(in_words(table.warnings))


def days(*dates):
    return np.array(dates, "datetime64[D]").astype(int).tolist()


def test_a_gap_word_in_one_column_says_nothing_of_another():
    table = code("dose,pain\nNone,None\n2,Mild\n3,Severe\n", "pain")
    assert contents(table) == {"dose": [None, 2, 3], "pain": ["None", "Mild", "Severe"]}
    assert contents(code("zone,n\nNA,NA\nEU,1\nAPAC,2\n"))["zone"] == ["NA", "EU", "APAC"]


@pytest.mark.parametrize("last", ["", '3,"two\nlines"\n'])
def test_in_a_file_of_r_only_a_bare_na_is_a_gap(last):
    text = '"n","land"\nNA,"NA"\n1,NA\n2,"Peru"\n' + last
    table = code(text)
    assert contents(table)["land"][:3] == ["NA", None, "Peru"]
    assert score(table, text)[0] == [one.codes.tolist() for one in table.coded]


def test_what_programs_write_for_a_gap_is_one_among_text():
    table = code(column_of(["male", "NULL", "female", "NA"]), "y")
    assert contents(table)["x"] == ["male", None, "female", None]
    assert "'NA', 'NULL'" in told(table)
    assert contents(code(column_of(["good", "N/A", "bad", ""]), "y"))["x"] == ["good", "N/A", "bad", None]


@pytest.mark.parametrize("target", ["x", "y"])
@pytest.mark.parametrize(
    "codes",
    [
        ["250.0", "250.00", "401.9"],
        ["12E345", "13E456", "14"],
        ["250.0", "250.00", *(f"{whole}.{whole % 9 + 1}" for whole in range(300, 345))],
    ],
)
def test_codes_that_are_one_number_stay_apart(codes, target):
    table = code(column_of(codes * 5), target)
    assert contents(table)["x"] == codes * 5
    assert score(table, column_of(codes))[0][0] == table.coded[0].codes[: len(codes)].tolist()


@pytest.mark.parametrize("balances", [["1.787", "-221", "30"], ["30"] * 3000 + ["4", "1.787"]])
def test_points_beside_whole_numbers_and_semicolons_need_the_decimal_mark(balances):
    text = "balance;y\n" + "".join(f"{cell};a\n" for cell in balances)
    with pytest.raises(BnserveError, match=r"'balance'.*'1\.787'.*'(-221|30)'.*`decimal`"):
        code(text)
    assert max(contents(code(text, options={"decimal": ","}))["balance"]) == 1787
    assert 1.787 in contents(code(text, balance={"decimal": "."}))["balance"]


def test_a_late_cell_of_another_column_shows_the_decimal_mark():
    assert contents(code("a;b\n1.787;1\n" + "30;2\n" * 3000 + "4;0,5\n"))["a"][0] == 1787


def test_a_doubtful_number_is_no_guess_in_prediction():
    table, rows = code("age,duration\n30,5\n40,900\n50,3000\n"), "age;duration\n30;1.200\n"
    with pytest.raises(BnserveError, match=r"'duration', row 1: .*'1\.200'.*`decimal`"):
        score(table, rows)
    assert [score(table, rows, decimal=mark)[0][1] for mark in ",."] == [[2], [0]]


def test_years_of_two_digits_lie_in_the_past():
    table = code(column_of([f"15/06/{year}" for year in range(40, 100)]), "y")
    assert contents(table)["x"][::59] == days("1940-06-15", "1999-06-15")
    assert score(table, "x\n15/06/41\n1941-06-15\n", "y")[0] == [[1, 1]]


def test_the_year_may_come_first():
    text = column_of(["21/03/05", "21/04/28", "22/11/13"])
    expected = days("2021-03-05", "2021-04-28", "2022-11-13")
    assert contents(code(text, options={"date_order": "ymd"}))["x"] == expected
    assert contents(code(text, x={"date_order": "ymd"}))["x"] == expected
    with pytest.raises(BnserveError, match=r"'x'.*'21/03/05'.*'ymd'.*`date_order`"):
        code(text)
    assert "`date_order`" in describe_file(text.encode()).warnings[0]


@pytest.mark.parametrize("ids", ['"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n', ""])
def test_the_questions_of_a_survey_are_no_respondents(ids):
    answers = "".join(f"{('Often', 'Never')[row % 2]},{('Yes', 'No')[row % 3 > 0]}\n" for row in range(60))
    text = f"Q1,Q2\nHow often do you run?,Do you smoke?\n{ids}{answers}"
    table = code(text, "Q2")
    assert (table.rows, table.coded[1].states) == (60, ("No", "Yes"))
    assert len(score(table, text, "Q2")[0][0]) == 60


def test_no_row_is_dropped_from_a_prediction():
    table = code("plas,mass,y\n90,20.5,a\n190,38,b\n", "y")
    with pytest.raises(BnserveError, match="'plas', row 1: 'pending'"):
        score(table, "id,plas,mass\np1,pending,pending\np2,190,38\np3,90,21\n", "y")
    with pytest.raises(BnserveError, match="Line 3 has 1 cell"):
        score(table, "id,plas,mass\np1,190,38\np2\n", "y")
    units = "id,plas,mass\n,mg/dl,kg\np2,190,38\np3,90,20\n"
    with pytest.raises(BnserveError, match=r"row 1: 'mg/dl'.*`header_rows`"):
        score(table, units, "y")
    assert score(table, units, "y", header_rows=2)[0] == score(code(units, id={"kind": "ignored"}), units)[0]
    assert code("id,plas,mass\np1,pending,pending\np2,190,38\np3,90,21\n").rows == 3


@pytest.mark.parametrize("row", [30, 181])
def test_a_stray_cell_beside_the_table_is_named_and_skipped(row):
    rows = [["a", "b"], *([at % 7, "uv"[at % 2]] for at in range(200))]
    rows[row] += [None, "."]
    lines = "".join(
        ",".join("" if c is None else str(c) for c in [*cells, None, None][:4]) + "\n" for cells in rows
    )
    for saved in (workbook(data=rows), lines):
        frame, warnings = read(saved)
        assert frame.shape == (200, 2)
        assert "'.' in" in warnings and f" {row + 1}." in warnings


def test_a_misspelt_number_costs_only_itself():
    table = code(column_of([*MEASURED, "3O.5"]), "y")
    assert contents(table)["x"] == [*map(float, MEASURED), None]
    assert "'3O.5'" in told(table)
    assert score(table, "x\n3O.5\n20\n", "y")[0] == [[-1, 0]]


@pytest.mark.parametrize("form", ["07:{:02}:00", "7:{:02} AM", "7h {}m", "0 days 07:{:02}:00"])
def test_times_and_durations_are_seconds(form):
    cells = [form.format(minute) for minute in range(40)]
    for table in (code(column_of(cells), "y"), code_frame({"x": cells})):
        assert contents(table)["x"] == [7 * 3600 + 60 * minute for minute in range(40)]
        assert encoder_for(table, "y").encode([{"x": "07:14:00"}]).codes.tolist() == [[14]]


def test_each_ticked_option_is_a_feature():
    lists = ["a", "b", "c", "a;b", "a; c", "c;b", "a;b;c", ""] * 10
    frame = pd.DataFrame({"has": lists, "y": ["b" in cell for cell in lists]})
    model = BayesNetClassifier("naive_bayes").fit(frame[["has"]], frame["y"])
    assert model.score(frame[["has"]], frame["y"]) == 1
    table = code(frame.to_csv(index=False), "y")
    assert contents(table)["has: c"][:8] == [str("c" in cell).lower() for cell in lists[:8]]
    encoded = encoder_for(table, "y").encode([{"has": "B;z"}, {"has": None}, {}, {"has: a": True}])
    assert encoded.codes.T.tolist() == [[0, 1, 0], [0, 0, 0], [-1, -1, -1], [1, -1, -1]]
    assert "'z'" in told(encoded)
    assert score(table, "a;c\n", "y", header=False, separator=",")[0] == [[1], [0], [1]]


def test_a_code_for_a_gap_is_no_quantity():
    text = column_of([*MEASURED, "-999", "-999.0"])
    for table in (code(text, "y"), code_frame(pd.read_csv(io.StringIO(text)), target="y")):
        assert contents(table)["x"][-3:] == [float(MEASURED[-1]), None, None]
        assert "-999" in told(table)
        assert encoder_for(table, "y").encode([{"x": -999}]).codes.tolist() == [[-1]]
    assert contents(code(text, "y", x={"missing_values": ()}))["x"][-1] == -999
    assert max(contents(code(column_of([*range(40, 95, 3), 99]), "y"))["x"]) == 99


def test_a_column_that_is_named_as_a_code_is_categorical():
    assert code(column_of([94110, 60614, 94110], "zip_code"), "y").coded[0].states == ("60614", "94110")
    assert code(column_of([94110, 60614], "lines_of_code"), "y").columns[0].kind == "numeric"


@pytest.mark.parametrize("cells", [("12%", "15"), ("$12", "€15")])
def test_numbers_in_different_units_are_refused(cells):
    text = column_of(cells * 3)
    with pytest.raises(BnserveError, match=r"Column 'x'.*`kind`") as refusal:
        code(text, "y")
    assert all(repr(cell) in str(refusal.value) for cell in cells)
    assert contents(code(text, "y", x={"kind": "categorical"}))["x"] == list(cells * 3)
    assert contents(code(text, "y", x={"kind": "numeric"}))["x"][1] == 15


def test_another_currency_is_refused_in_prediction():
    with pytest.raises(BnserveError, match=r"'€5' is not in \$"):
        score(code(column_of(["$4", "$9"]), "y"), "x\n€5\n", "y")


def test_declared_orders_periods_and_intervals_are_kept():
    frame = pd.DataFrame(
        {
            "grade": pd.Categorical(["high", "low", "mid"], ["low", "mid", "high"], ordered=True),
            "month": pd.period_range("2024-01", periods=3, freq="M"),
            "band": pd.arrays.IntervalArray.from_breaks([0, 5, 10, 20]),
        }
    )
    table = code(frame.to_parquet())
    assert [one.states for one in table.coded] == [
        ("low", "mid", "high"),
        ("2024-01", "2024-02", "2024-03"),
        ("(0, 5]", "(5, 10]", "(10, 20]"),
    ]
    assert code_frame(frame).coded[0].states == code_frame(read(frame.to_parquet())[0]).coded[0].states
    expected = [one.codes.tolist() for one in table.coded]
    assert encoder_for(table).encode(frame).codes.tolist() == score(table, frame.to_parquet())[0] == expected


ARFF = """@relation r
@attribute grade {low,mid,high}
@attribute smokes {no yes}
@attribute seen date "yyyyMMdd"
@data
high,yes,20240201
low,no,20240302
{0 mid, 2 20240403}
"""


def test_arff_declares_orders_and_date_formats():
    table = code(ARFF)
    assert table.coded[0].states == ("low", "mid", "high")
    assert contents(table)["smokes"] == ["yes", "no", "no"]
    assert contents(table)["seen"] == days("2024-02-01", "2024-03-02", "2024-04-03")
    assert contents(code(ARFF.replace("yyyyMMdd", "yyyyddMM")))["seen"][0] == days("2024-01-02")[0]


def test_a_model_of_the_first_edition_reads_files_as_it_was_trained():
    def first_edition(text):
        table = code(text, options={"missing_values": ("?",)})
        return replace(table, columns=tuple(replace(one, edition=1, span=None) for one in table.columns))

    assert score(first_edition("seen\n20240201\n20240302\n20240403\n"), ARFF)[0] == [[0, 1, 2]]
    assert score(first_edition("x,n\nNA,1\nb,2\n"), '"x","n"\nNA,1\n')[0] == [[1], [0]]
    assert score(first_edition("a,b\n1,5\n2,900\n"), "a;b\nkg;cm\n1;1.200\n2;900\n")[0] == [[0, 1], [0, 1]]


@pytest.mark.parametrize("options", [{}, {"separator": ";"}])
def test_semicolons_that_a_spreadsheet_padded_with_commas_are_read(options):
    frame = read("a;b;y,,\n1,5;2,25;p\n1;2,5;q,\n3;4;p,,\n", **options)[0]
    assert frame.to_dict("list") == {"a": [1.5, 1, 3], "b": [2.25, 2.5, 4], "y": ["p", "q", "p"]}


@pytest.mark.parametrize("cover", [[], [["Study of 2024"], [], ["Author", "the clinic"], ["Version", 2]]])
def test_a_cover_sheet_is_passed_over(cover):
    saved = workbook(cover=cover, visits=[["a", "b", "y"], [1, 2, "p"], [3, 4, "q"]])
    frame, warnings = read(saved)
    assert list(frame) == ["a", "b", "y"]
    assert "'visits' is read" in warnings
    assert score(code(saved, "y"), workbook(cover=cover, new=[["a"], [3]]), "y")[0] == [[1], [-1]]


@pytest.mark.parametrize("tick", ["x", 1])
def test_the_blank_of_a_tick_box_is_its_other_state(tick):
    frame = pd.DataFrame({"ticked": [tick, None] * 20, "y": ["a", "b"] * 20})
    net = learn_network(frame, "naive_bayes", target="y")
    for one in (net, learn_network(frame, "expert", network=net, target="y")):
        rows = [{"ticked": tick}, {"ticked": None}, {"ticked": ""}, {"ticked": False}, {}]
        assert one.predict(rows).posteriors[:, 0] == pytest.approx([1, 0, 0, 0, 0.5], abs=0.1)
    assert net.predict([{"ticked": None}], gaps="unknown").posteriors[0, 0] == pytest.approx(0.5)


def test_a_pending_test_gives_one_answer_however_it_is_written():
    random = np.random.default_rng(0)
    ill = random.random(600) < 0.3
    tested = random.random(600) < np.where(ill, 0.95, 0.3)
    frame = pd.DataFrame(
        {"age": random.normal(55 + 10 * ill, 10), "lab": np.where(tested, random.normal(3 * ill), np.nan)}
    )
    rows = [{"age": 68}, {"age": 68, "lab": None}, {"age": 68, "lab": ""}, {"age": 68, "lab": np.nan}]
    default = BayesNetClassifier().fit(frame, ill)
    risks = [*default.predict_proba(rows)[:, 1], default.predict_proba(read("age,lab\n68,\n")[0])[0, 1]]
    assert risks == pytest.approx([risks[0]] * 5)
    absent, *empty = BayesNetClassifier("tan", gaps="learn").fit(frame, ill).predict_proba(rows)[:, 1]
    assert empty == pytest.approx([empty[0]] * 3)
    assert empty[0] < absent / 2


@pytest.mark.parametrize("copies", [1, 50])
def test_a_date_after_training_is_summed_out_and_named(copies):
    months = ["2024-01-01", "2024-02-01", "2024-03-01"]
    frame = pd.DataFrame(
        {
            "month": pd.to_datetime(np.repeat(months, 100)),
            "y": np.arange(300) % 100 < np.repeat([40, 40, 2], 100),
        }
    )
    net = learn_network(frame, "naive_bayes", target="y")
    later = net.predict([{"month": "2024-04-01"}] * copies)
    assert later.posteriors[0] == pytest.approx(net.predict([{}]).posteriors[0])
    assert "'month'" in later.warnings[0] and "'2024-04-01'" in later.warnings[0]
    assert net.predict([{"month": "2024-03-01"}] * copies).warnings == ()
    with pytest.raises(BnserveError, match="later than any date"):
        net.query({"month": "2024-04-01"})
    refitted = learn_network(
        frame.assign(month=pd.Timestamp("2024-04-01")), "expert", network=net, target="y"
    )
    assert refitted.predict([{"month": "2024-04-01"}]).warnings == ()


@pytest.mark.parametrize("copies", [1, 50])
def test_far_values_and_unknown_keys_are_named(copies):
    encoder = encoder_for(code("plas,mass\n60,20\n120,30\n190,40\n"))
    for cell, state in ((1e9, 2), (5, 0), ("900", 2)):
        encoded = encoder.encode([{"plas": cell, "mass": 45}] * copies)
        assert encoded.codes[:, 0].tolist() == [state, 2]
        assert [(one.code, one.column) for one in encoded.warnings] == [("far_values", "plas")]
    warning = told(encoder.encode([{"glucose": 150, "mass": 30}] * copies))
    assert "'glucose'" in warning and "'plas'" in warning


def test_a_row_of_dashes_is_no_silent_row_of_gaps():
    plain = "a,b,y\n1,2,p\n3,4,q\n"
    dashed = plain.replace("y\n", "y\n-,-,\n")
    with pytest.raises(BnserveError, match="`header_rows`"):
        score(code(plain, "y"), dashed, "y")
    assert score(code(plain, "y"), dashed, "y", header_rows=1)[0][0] == [-1, 0, 1]
    assert score(code(dashed, "y"), dashed, "y")[0][0] == [0, 1]


def test_a_minus_may_follow_its_number():
    assert contents(code(column_of(["88-", "12", "1.5-"]), "y"))["x"] == [-88, 12, -1.5]


def test_many_texts_are_cleaned_as_few_are():
    odd, cleaned = (
        [" a", "b\N{NO-BREAK SPACE}", "?", "", "e\N{COMBINING ACUTE ACCENT}"],
        ["a", "b", "", "", "é"],
    )
    for count, copies in ((0, 1), (150, 1), (150, 10)):
        names = [f"n{at}" for at in range(count)]
        assert (
            read(column_of([*odd, *names] * copies))[0]["x"].fillna("").tolist()
            == [*cleaned, *names] * copies
        )
