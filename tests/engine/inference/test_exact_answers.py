"""Small tables whose posteriors can be worked out by hand."""

import numpy as np
import pandas as pd
import pytest

from bnserve import BnserveError
from tests.engine.tables import fit, fit_add_one, paint_table
from tests.examples import RED_ROW, RED_ROW_YES

NAIVE = {"learner": "naive_bayes", "options": {"smoothing": 1}}


def chance(model, label, *rows, **how):
    posteriors = model.network_.predict(list(rows), **how).posteriors
    return pytest.approx(posteriors[:, model.network_.model.labels.index(label)].tolist(), abs=1e-9)


@pytest.fixture(scope="module")
def paint():
    return fit_add_one(paint_table())


def test_an_unseen_category_is_summed_out_and_named(paint):
    rows = [{**RED_ROW, "colour": "violet"}, RED_ROW]
    assert chance(paint, "yes", *rows) == [49 / 55, RED_ROW_YES]
    (warning,) = paint.network_.predict(rows).warnings
    assert "colour" in warning and "violet" in warning


def test_absent_null_and_empty_cells_are_summed_out(paint):
    rest = {"size": 1, "zone": "NA"}
    rows = [RED_ROW, {}, rest, {**rest, "colour": None}, {**rest, "colour": ""}]
    assert chance(paint, "yes", *rows) == [RED_ROW_YES, 7 / 12, 49 / 55, 49 / 55, 49 / 55]


def test_a_gap_that_tells_the_classes_apart_is_a_state_only_on_request():
    notes = [None] * 80 + ["a", "b"] * 10 + [None] * 10 + ["a", "b"] * 45
    table = pd.DataFrame({"note": notes, "y": ["yes"] * 100 + ["no"] * 100})
    assert chance(fit(table, **NAIVE), "yes", {"note": None}, {"note": ""}, {}) == [1 / 2] * 3
    model = fit(table, **NAIVE, gaps="learn")
    assert chance(model, "yes", {"note": None}, {"note": ""}, {}) == [81 / 92, 81 / 92, 1 / 2]
    assert chance(model, "yes", {"note": None}, gaps="unknown") == [1 / 2]
    own_choice = fit(table, **NAIVE, gaps="learn", columns={"note": {"gaps": "unknown"}})
    assert chance(own_choice, "yes", {"note": None}) == [1 / 2]


def test_a_gap_can_be_made_a_state():
    model = fit(paint_table(",1,NA,yes\n"), **NAIVE, columns={"colour": {"gaps": "state"}})
    assert chance(model, "yes", {"colour": None}) == [(8 * 2 / 11) / (8 * 2 / 11 + 5 / 8)]


def test_a_number_has_one_state_however_it_is_spelt(paint):
    assert chance(paint, "yes", {"size": 1}, {"size": 1.0}, {"size": "1"}) == [196 / 241] * 3


def test_the_order_of_columns_and_other_keys_do_not_matter(paint):
    assert chance(fit_add_one(paint_table().iloc[:, ::-1]), "yes", RED_ROW) == [RED_ROW_YES]
    assert chance(paint, "yes", {**RED_ROW, "ref": "k7"}, {**RED_ROW, "y": "no"}) == [RED_ROW_YES] * 2


def test_a_value_on_a_cut_is_in_the_lower_bin():
    table = pd.DataFrame({"x": [1, 5, 10, 12, 15, 20, 25, 30, 40], "y": list("aaabbbccc")})
    model = fit(table, **NAIVE, columns={"x": {"cuts": [10, 20]}})
    values = pd.DataFrame({"x": [-1e9, 1, 10, 10.000001, 20, 40, 1e9]})
    assert model.predict(values).tolist() == list("aaabbcc")
    assert np.sort(model.predict_proba(values)) == pytest.approx(np.tile([1 / 6, 1 / 6, 2 / 3], (7, 1)))


def test_thousands_of_features_do_not_underflow():
    table = pd.DataFrame(
        {f"x{n}": ["a"] * 10 + ["b"] * 10 for n in range(2000)} | {"y": ["p"] * 10 + ["q"] * 10}
    )
    row = {f"x{n}": "a" if n <= 1000 else "b" for n in range(2000)}
    assert chance(fit(table, **NAIVE), "p", row) == [121 / 122]


def test_constant_and_empty_columns_change_nothing():
    model = fit_add_one(paint_table().assign(k="k", number=7.5, empty=None))
    assert chance(model, "yes", RED_ROW, {**RED_ROW, "k": "k", "number": 7.5}) == [RED_ROW_YES] * 2


def test_a_row_with_a_gap_counts_in_its_whole_families():
    assert chance(fit_add_one(paint_table(",1,NA,yes\n,3,EU,no\n")), "yes", RED_ROW) == [1960 / 2041]


def test_rows_without_a_class_are_left_out_and_counted():
    model = fit_add_one(paint_table("violet,1,NA,\nred,3,EU,\n"))
    assert chance(model, "yes", RED_ROW) == [RED_ROW_YES]
    assert any("2 of the 12 rows" in warning for warning in model.warnings_)


def test_a_tie_goes_to_the_first_class():
    model = fit(pd.DataFrame({"x": list("uuvv"), "y": list("baba")}), **NAIVE)
    assert chance(model, "a", {"x": "u"}) == [1 / 2]
    assert model.predict(pd.DataFrame({"x": ["u"]})).tolist() == [model.classes_[0]]


def test_one_class_is_refused():
    with pytest.raises(BnserveError, match="'y' has one class"):
        fit_add_one(paint_table().head(6))
