from math import log

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from bnserve.data.schema.coding import code_frame
from bnserve.learning.control import Control
from bnserve.learning.discretize.binning import Binning, discretize
from bnserve.learning.discretize.cuts import cut_values, drawn_positions, mdl_positions
from tests.engine.tables import fit


def plain_mdl(values, labels):
    """Fayyad and Irani's rule, on rows."""

    def spread(part):
        return entropy(np.bincount(part)), len(set(part))

    def after(cut):
        return sum(len(part) * spread(part)[0] for part in (labels[values < cut], labels[values >= cut]))

    if len(set(values)) < 2:
        return []
    cut = min(sorted(set(values))[1:], key=lambda cut: round(after(cut), 9))
    low, rows = values < cut, len(values)
    (whole, k), (left, k1), (right, k2) = spread(labels), spread(labels[low]), spread(labels[~low])
    if rows * whole - after(cut) <= log(rows - 1) + log(3**k - 2) - (k * whole - k1 * left - k2 * right):
        return []
    return [*plain_mdl(values[low], labels[low]), cut, *plain_mdl(values[~low], labels[~low])]


def cuts_of(model, name="x"):
    return model.network_.model.variables[model.network_.model.index[name]].cuts


@given(st.integers(0, 10**6))
def test_mdl_equals_its_plain_twin(seed):
    rng = np.random.default_rng(seed)
    values = np.unique(rng.integers(12, size=200), return_inverse=True)[1]
    labels = np.where(
        rng.random(200) < rng.random(), rng.integers(3, size=12)[values], rng.integers(3, size=200)
    )
    positions, passed = mdl_positions(pd.crosstab(values, labels).to_numpy())
    assert (positions.tolist() if passed else []) == plain_mdl(values, labels)


def test_drawn_cuts_vary_and_keep_to_their_depths():
    counts = np.random.default_rng(0).poisson(5, size=(100, 2))
    draws = [drawn_positions(counts, np.random.default_rng(seed), 2, 2) for seed in range(20)]
    assert {len(positions) for positions in draws} <= {2, 3}
    assert len({tuple(positions) for positions in draws}) > 10


@given(st.floats(allow_nan=False, allow_infinity=False), st.floats(allow_nan=False, allow_infinity=False))
def test_a_cut_separates_its_neighbours(one, other):
    values = np.array([min(one, other), max(one, other)])
    (cut,) = cut_values(np.array([1]), values, values)
    assert values[0] <= cut < values[1] or one == other


@pytest.mark.parametrize(
    ("settings", "cuts"),
    [
        ({}, (25.0,)),
        ({"discretizer": "quantile", "bins": 2}, (16.5,)),
        ({"discretizer": "uniform", "bins": 2}, (65.0,)),
        ({"columns": {"x": {"cuts": [2, 50]}}}, (2.0, 50.0)),
    ],
)
def test_each_method_cuts_midway_between_observed_values(settings, cuts):
    table = pd.DataFrame({"x": [*range(1, 21), *[30.0] * 8, *[100.0] * 4], "y": ["a"] * 20 + ["b"] * 12})
    assert cuts_of(fit(table, learner="tan", **settings)) == cuts


def test_numbers_that_matter_only_together_keep_a_cut():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=2000), "flag": rng.integers(2, size=2000)})
    table["y"] = (table["x"] > 0) ^ (table["flag"] == 1)
    assert fit(table, learner="tan").score(table[["x", "flag"]], table["y"]) > 0.95
    assert fit(table, learner="naive_bayes").selected_features_ == ["flag"]


def test_a_column_with_more_states_than_a_byte_holds():
    table = pd.DataFrame({"code": [f"k{n % 300}" for n in range(30_000)], "y": np.arange(30_000) % 300 % 7})
    for learner in ("tan", "ensemble"):
        assert fit(table, learner=learner).score(table[["code"]], table["y"]) == 1


@pytest.mark.parametrize("bins", [2, 5, 9])
@pytest.mark.parametrize("distinct", [4, 127, 900])
def test_each_row_gets_the_state_of_its_own_bin(bins, distinct):
    values = np.random.default_rng(bins).integers(distinct, size=2000) / 4
    rows = np.flatnonzero(values != values[0])
    data = discretize(code_frame({"x": values}).coded, None, rows, Binning("quantile", bins), Control())
    assert data.codes[0].tolist() == np.searchsorted(data.variables[0].cuts, values[rows]).tolist()
