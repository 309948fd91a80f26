"""Posteriors from the default kind of model, with and without gaps, beside boosting on made-up tables."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.classifiers import Bnserve, CatBoost, LightGbm
from benchmarks.shapes import made_up
from benchmarks.timing import Row, best_time

# Rows, features and classes.
SHAPES = ((500, 8, 2), (30_000, 24, 4), (2_000, 600, 2), (8_000, 14, 60))
SCORED_ROWS = 2_000
ABSENT_SHARE = 0.3


def run() -> list[Row]:
    with warnings.catch_warnings(action="ignore"):
        return [row for shape in SHAPES for row in _rows(*shape)]


def _rows(rows: int, features: int, classes: int) -> Iterator[Row]:
    table = made_up(rows, features, classes)
    labels = table.pop("y").factorize()[0]
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    models = {"ours": Bnserve(table, "ensemble"), "LightGBM": LightGbm(table)}
    # CatBoost's defaults take many minutes on many classes or columns.
    if features * classes < 100:
        models["CatBoost"] = CatBoost(table)
    for model in models.values():
        model.fit(model.inputs(table), labels)
    whole = table.sample(SCORED_ROWS, replace=True, random_state=0)
    holed = whole.mask(np.random.default_rng(0).random(whole.shape) < ABSENT_SHARE)
    for work, scored, target in (
        ("One row", whole[:1], 2),
        ("Whole rows", whole, 2),
        ("With gaps", holed, 1),
    ):
        times = {
            name: best_time(partial(one.posteriors, one.inputs(scored)), 20) for name, one in models.items()
        }
        ours, shape = times.pop("ours"), f"{rows:,} x {features}, {classes} classes"
        yield from (
            Row(f"{work}, {shape}", ours, "s", name, theirs, target) for name, theirs in times.items()
        )
