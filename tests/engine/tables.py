"""Made-up tables for the engine's tests."""

import io

import numpy as np
import pandas as pd

from bnserve import BayesNetClassifier
from bnserve.data.options import ColumnOverride
from bnserve.data.schema.coding import code_frame
from bnserve.learning.control import Control
from bnserve.learning.discretize.binning import Binning, discretize
from tests.examples import ADD_ONE, PAINT_CSV


def paint_table(extra_lines=""):
    return pd.read_csv(io.StringIO(PAINT_CSV + extra_lines), keep_default_na=False, na_values=[""])


def fit(table, target="y", **settings):
    return BayesNetClassifier(**settings).fit(table.drop(columns=target), table[target])


def fit_add_one(table):
    return fit(table, **ADD_ONE)


def random_categories(seed, rows=120, columns=4, gaps=0.15, most_states=4):
    """Each column depends on the class and on the column before it."""
    rng = np.random.default_rng(seed)
    labels = np.arange(rows) % rng.integers(2, 4)
    table, previous = {}, labels
    for column in range(columns):
        states = rng.integers(2, most_states + 1)
        previous = (
            np.where(rng.random(rows) < 0.6, previous + labels, rng.integers(states, size=rows)) % states
        )
        table[f"x{column}"] = pd.Series([f"s{value}" for value in previous]).mask(rng.random(rows) < gaps)
    return pd.DataFrame({**table, "y": [f"c{label}" for label in labels]})


def states_of(table):
    """The table as learners see it, with every gap summed out. The class is last."""
    overrides = {name: ColumnOverride(gaps="unknown") for name in table}
    coded = code_frame(table, overrides, "y").coded
    return discretize(coded, len(coded) - 1, None, Binning(), Control())


def spiral(seed, rows, gaps=0.0):
    """Numbers whose class boundary no few cuts can follow, a category that matters, and noise."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.normal(size=(3, rows))
    kind = rng.choice(["p", "q", "r"], rows)
    logit = 3 * np.sin(2 * a + b) + 2 * b * np.where(kind == "p", 1, -1)
    table = pd.DataFrame({"a": a, "b": b, "noise": noise, "kind": kind})
    table = table.mask(rng.random(table.shape) < gaps)
    return table.assign(y=np.where(rng.random(rows) < 1 / (1 + np.exp(-logit)), "yes", "no"))


def stays(rows, seed):
    """Days in hospital, which rise with age, and are longer and less sure on the acute ward."""
    random = np.random.default_rng(seed)
    age, is_acute = random.integers(20, 90, rows), random.random(rows) < 0.4
    days = age / 10 + np.where(is_acute, 4, 1) * random.gamma(2, 0.5, rows)
    return pd.DataFrame({"age": age, "ward": np.where(is_acute, "acute", "day"), "days": days.round(4)})
