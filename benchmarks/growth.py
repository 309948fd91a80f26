"""How time and memory grow from a usual table to one of ten times its rows. The aim is at most 12 times."""

import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.shapes import made_up
from benchmarks.timing import Row
from bnserve import evaluate, learn_network

USUAL_ROWS = 10_000
FEATURES = 12
MOST_GROWTH = 12


def run() -> list[Row]:
    with warnings.catch_warnings(action="ignore"):
        for work in works(1_000).values():  # Kernels are loaded.
            work()
        usual, large = works(USUAL_ROWS), works(10 * USUAL_ROWS)
        return [
            Row(f"{name}, {10 * USUAL_ROWS:,} rows: {kind}", ours, unit, "a tenth", theirs, 1 / MOST_GROWTH)
            for name in usual
            for kind, unit, ours, theirs in zip(
                ("time", "memory"), ("s", "MB"), measure(large[name]), measure(usual[name]), strict=True
            )
        ]


def works(rows: int) -> dict[str, Callable[[], object]]:
    table, random = made_up(rows, FEATURES, 3), np.random.default_rng(0)
    features = table.drop(columns="y")
    gappy = features.mask(random.random(features.shape) < 0.3)
    classify = partial(learn_network, learner="ensemble", target="y")
    regress = partial(learn_network, learner="ensemble", target="x11", columns={"x11": {"kind": "numeric"}})
    net, number_net = classify(table[:USUAL_ROWS]), regress(features[:USUAL_ROWS])
    grouped, timed = table.assign(g=np.arange(rows) // 4), table.assign(t=np.arange(rows))
    return {
        "Train `auto`": partial(learn_network, table, "auto", target="y"),
        "Train with weights": partial(classify, table.assign(w=random.uniform(0.5, 1.5, rows)), weight="w"),
        "Train with groups": partial(classify, grouped, evaluation={"folds": 0, "group": "g"}),
        "Train with times": partial(classify, timed, evaluation={"folds": 0, "time": "t"}, half_life=rows),
        "Train for a number": partial(regress, features),
        "Predict a number, with gaps": partial(number_net.predict, gappy.drop(columns="x11")),
        "Intervals, with gaps": partial(net.predict, gappy, interval=0.9),
        "Reasons": partial(net.predict, features, reasons=3),
        "Rarity, with gaps": partial(net.predict, gappy, rarity=True),
        "Impute": partial(net.impute, gappy),
        "Drift": partial(net.drift, gappy),
        "Evaluate": partial(evaluate, net, table),
    }


def measure(work: Callable[[], object]) -> tuple[float, float]:
    """CPU seconds, and the most megabytes held at once. Tracing them slows Python, so it has its own run."""
    start = time.process_time()
    work()
    seconds = time.process_time() - start
    tracemalloc.start()
    try:
        work()
        return seconds, tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
