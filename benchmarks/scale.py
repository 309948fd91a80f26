"""Every learner that needs no graph, with default options, on a small, a long and a wide table."""

import resource
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

from benchmarks.timing import Row
from bnserve import BayesNetClassifier
from bnserve.learning.learners.table import LEARNERS
from bnserve.warmup import warm_up

SHAPES = ((200, 20), (1_000_000, 50), (500, 5_000))
MOST_MEGABYTES = 4_000


def run() -> list[Row]:
    rows = []
    # A new process for each fit, so that the peak is its own. It includes the libraries and the table.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for shape in SHAPES:
            for learner in [name for name in LEARNERS if name != "expert"]:
                seconds, megabytes = pool.submit(measure, learner, *shape).result()
                work = f"{learner}, {shape[0]:,} x {shape[1]:,}"
                rows.append(Row(work, seconds))
                rows.append(Row(f"{work}: peak memory", megabytes, "MB", "limit", MOST_MEGABYTES, target=1))
    return rows


def measure(learner: str, rows: int, columns: int) -> tuple[float, float]:
    warnings.simplefilter("ignore")
    warm_up()
    features, labels = made_up(rows, columns)
    start = time.perf_counter()
    model = BayesNetClassifier(learner).fit(features, labels)
    seconds = time.perf_counter() - start
    assert model.network_.predict(features[:100]).exact
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (1e6 if sys.platform == "darwin" else 1e3)


def made_up(rows: int, columns: int) -> tuple[pd.DataFrame, pd.Series]:
    """Each column leans on an earlier one, and the first 20 on the class. Half are numbers."""
    random = np.random.default_rng(0)
    labels = random.integers(3, size=rows)
    values = random.standard_normal((columns, rows), np.float32)
    table = {}
    for place, own in enumerate(values):
        own += 0.7 * values[random.integers(place)] if place else 0
        own += random.normal(scale=0.5, size=3)[labels] if place < 20 else 0
        cells = pd.Series(pd.qcut(own, 5, labels=list("abcde")) if place % 2 else own)
        table[f"x{place}"] = cells.mask(random.random(rows) < 0.05) if place % 5 == 0 else cells
    return pd.DataFrame(table), pd.Series(labels, name="class")
