"""Means, quantiles and chances of passing a limit, against draws from the bins."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bnserve import BnserveError, learn_network
from bnserve.core.bin_values import are_bin_values, assumed_values, values_in_bins
from bnserve.core.column import CodedColumn, Column
from bnserve.core.network import Variable
from bnserve.formats.stored import dump_model, load_model
from bnserve.inference.amounts import NumberLine

SKEWED = np.array([[0, 0, 0], [1, 1.5, 4], [4, 7, 8], [9, 12, 40.0]])
COUNTS = np.repeat(np.arange(4.0), 3).reshape(4, 3)


def spread_finely(values, posterior, points=20_000):
    """Numbers and their weights, laid evenly over the two pieces of each bin."""
    numbers, weights, steps = [], [], (np.arange(points) + 0.5) / points
    for (least, mean, greatest), chance in zip(values, posterior, strict=True):
        lower = (greatest - mean) / (greatest - least) if greatest > least else 1
        numbers += [least + steps * (mean - least), mean + steps * (greatest - mean)]
        weights += [chance * lower / points, chance * (1 - lower) / points]
    return np.concatenate(numbers), np.repeat(weights, points)


def test_the_numbers_are_those_of_the_bins_spread_finely():
    posteriors = np.random.default_rng(0).dirichlet(np.ones(4), 5)
    posteriors[0] = [0, 0.5, 0, 0.5]
    levels, limits = [0.9, 0.02, 0.45, 0.3], [-1, 0, 1.2, 4, 7.5, 20, 40]
    found = NumberLine(SKEWED).amounts(posteriors, levels, limits)
    for row, posterior in enumerate(posteriors):
        numbers, weights = spread_finely(SKEWED, posterior)
        assert found.mean[row] == pytest.approx(numbers @ weights)
        assert found.quantiles[row] == pytest.approx(numbers[weights.cumsum().searchsorted(levels)], abs=0.01)
        assert found.above[row] == pytest.approx([weights[numbers > at].sum() for at in limits], abs=1e-4)
    assert NumberLine(SKEWED).amounts(posteriors[:1], [0, 1]).quantiles.tolist() == [[1, 40]]


def test_a_quantile_ramps_between_two_counts():
    levels = [0.2, 0.45, 0.475, 0.5, 0.55, 0.7, 0.97, 0.98, 0.995]
    found = NumberLine(COUNTS, whole=True).amounts(np.array([[0.5, 0.48, 0.02, 0]]), levels, [0, 0.9, 1])
    assert found.quantiles[0] == pytest.approx([0, 0, 0.25, 0.5, 1, 1, 1, 1.5, 2])
    assert found.above[0] == pytest.approx([0.5, 0.5, 0.02])


@pytest.mark.parametrize("quantiles", [[95], [-0.1], [float("nan")], ["0.5"], [True], "median", [[0.5]]])
def test_a_bad_quantile_is_refused(quantiles):
    with pytest.raises(BnserveError, match="quantile"):
        NumberLine(COUNTS).amounts(np.eye(4), quantiles)


def test_each_bin_gets_its_least_mean_and_greatest_value():
    levels = np.array([1, 2, 5, 30.0])
    column = Column("x", "numeric", span=(1, 30))
    coded = CodedColumn(column, np.array([0, 1, -1, 2, 3, 3], np.int8), lows=levels, highs=levels)
    values = values_in_bins(coded, (2, 3), np.arange(5), np.array([3, 1, 9, 4, 1.0]))
    assert values == pytest.approx(np.array([[1, 1.25, 2], [2, 2.5, 3], [5, 10, 30]]))
    assert are_bin_values(values_in_bins(coded, (2, 3), np.array([2])), Variable("x", tuple("abc"), (2, 3)))


def test_an_open_bin_is_as_wide_as_its_neighbour_but_keeps_its_sign():
    assert assumed_values((10, 50)) == pytest.approx(np.array([[0, 5, 10], [10, 30, 50], [50, 70, 90]]))


def test_bin_values_are_stored_and_checked():
    x = np.random.default_rng(0).exponential(size=300)
    model = learn_network(pd.DataFrame({"x": x, "large": x > 1})).model
    values = load_model(dump_model(model)).bin_values["x"]
    assert (values[0, 0], values[-1, -1]) == (x.min(), x.max())
    with pytest.raises(BnserveError, match="three rising numbers"):
        load_model(dump_model(replace(model, bin_values={"x": values[::-1]})))
    with pytest.raises(BnserveError, match="numeric target needs cuts"):
        load_model(dump_model(replace(model.with_target("large"), numeric_target=True)))
