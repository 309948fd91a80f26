"""Posteriors from the default kind of model, with and without gaps, beside LightGBM on made-up tables."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.boosting import ABSENT_SHARE, Boosting
from benchmarks.shapes import made_up
from benchmarks.timing import Row, best_time
from bnserve import BayesNetClassifier

# Rows, features and classes.
SHAPES = ((500, 8, 2), (30_000, 24, 4), (2_000, 600, 2), (8_000, 14, 60))
SCORED_ROWS = 2_000


def run() -> list[Row]:
    with warnings.catch_warnings(action="ignore"):
        return [row for shape in SHAPES for row in _rows(*shape)]


def _rows(rows: int, features: int, classes: int) -> Iterator[Row]:
    table = made_up(rows, features, classes)
    labels = table.pop("y")
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    models = BayesNetClassifier("ensemble").fit(table, labels), Boosting().fit(table, labels)
    whole = table.sample(SCORED_ROWS, replace=True, random_state=0)
    holed = whole.mask(np.random.default_rng(0).random(whole.shape) < ABSENT_SHARE)
    for work, scored in (("One row", whole[:1]), ("Whole rows", whole), ("Rows with gaps", holed)):
        ours, theirs = (best_time(partial(model.predict_proba, scored), 5) for model in models)
        yield Row(f"{work}, {rows:,} x {features}, {classes} classes", ours, "s", "LightGBM", theirs)
