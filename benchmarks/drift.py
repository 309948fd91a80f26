"""False alarms, changes found and expected accuracy on held-out halves, and the time of a large report.

The default model is trained on a random half of each table. Windows are drawn from the other half, with
replacement where they are larger than it. Evidently runs if BNSERVE_EVIDENTLY_PYTHON names a Python that has
it, with pandas 2. It is slow, so it gets only the first window of each kind.
"""

import json
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.data import data_path
from benchmarks.timing import Row
from bnserve import BayesNet, learn_network

WINDOWS_BY_SIZE = {200: 20, 1000: 20, 20_000: 3, 200_000: 1}
CHANGED_WINDOWS = 20
PEER_WINDOWS = 1
PEER_MOST_ROWS = 20_000
CHANGES: dict[str, Callable[[pd.Series, np.random.Generator], Any]] = {
    "a shift of one standard deviation": lambda cells, _: cells + cells.std(),
    "a unit 2.2 times as small": lambda cells, _: cells * 2.2,
    "a shuffled column": lambda cells, rng: rng.permutation(cells.to_numpy()),
}
# A column that goes with no other looks the same when it is shuffled, to any monitor.
RELATED = 0.3

Scores = dict[str, list[float]]


def run() -> list[Row]:
    ours: Scores = defaultdict(list)
    theirs: Scores = defaultdict(list)
    cases, pairs = [], []
    for table, target in _tables():
        rng = np.random.default_rng(0)
        table = table.sample(frac=1, random_state=0).reset_index(drop=True)
        training, later = table[: len(table) // 2], table[len(table) // 2 :]
        net = learn_network(training, target=target, learner="auto", seed=0)
        for kinds, column, window, number in _windows(net, later.drop(columns=target), rng):
            _score(ours, kinds, column, list(net.drift(window).features))
            if number < PEER_WINDOWS and len(window) <= PEER_MOST_ROWS:
                cases.append((kinds, column))
                pairs.append((training.drop(columns=target), window))
        for error, margin in _accuracy_errors(net, later, target, rng):
            ours["Expected accuracy: mean error"].append(error)
            ours["Expected accuracy: within 2 points"].append(error <= 0.02)
            ours["Expected accuracy: within 2 points, or the truth's own 95% margin"].append(
                error <= max(0.02, margin)
            )
    for case, answer in zip(cases, _evidently(pairs), strict=False):
        _score(theirs, *case, answer["named"])
    rows = [
        Row(f"{kind}: {who}, {len(scores[kind])} windows", 100 * float(np.mean(scores[kind])), "%")
        for kind in sorted(ours)
        for who, scores in {"bnserve": ours, "Evidently": theirs}.items()
        if scores[kind]
    ]
    return [*rows, _speed()]


def _tables() -> Iterator[tuple[pd.DataFrame, str]]:
    for path in sorted(data_path("wider").glob("*.csv")):
        table = pd.read_csv(path)
        yield table, table.columns[-1]
    yield pd.read_csv(data_path("drift", "electricity.csv.gz")), "class"
    houses = pd.read_csv(data_path("drift", "california-reference.csv.gz"))
    yield houses.drop(columns=["id", "timestamp", "y_pred_proba", "y_pred"]), "clf_target"


def _numeric(net: BayesNet, rows: pd.DataFrame) -> list[str]:
    numeric = {column.name for column in net.model.columns if column.kind == "numeric"}
    return [name for name in net.model.features if name in numeric and rows[name].nunique() > 2]


def _windows(
    net: BayesNet, rows: pd.DataFrame, rng: np.random.Generator
) -> Iterator[tuple[list[str], str | None, pd.DataFrame, int]]:
    """What each window counts toward, the column that was changed, the window, and its number."""

    def draw(size: int) -> pd.DataFrame:
        return rows.sample(size, replace=size > len(rows), random_state=rng).reset_index(drop=True)

    for size, count in WINDOWS_BY_SIZE.items():
        for number in range(count):
            yield [f"False alarms, {size:,} rows"], None, draw(size), number
    names = _numeric(net, rows)
    closest = (rows[names].corr("spearman").abs() - np.eye(len(names))).max()
    for change, spoil in CHANGES.items():
        for number in range(CHANGED_WINDOWS):
            window, name = draw(1000), names[rng.integers(len(names))]
            kinds = [f"Named: {change}"]
            if "shuffled" in change and closest[name] >= RELATED:
                kinds.append(f"Named: {change} whose rank correlation with another is {RELATED} or more")
            yield kinds, name, window.assign(**{name: spoil(window[name], rng)}), number


def _score(scores: Scores, kinds: list[str], column: str | None, named: list[str]) -> None:
    for kind in kinds:
        scores[kind].append(bool(named) if column is None else column in named)


def _accuracy_errors(
    net: BayesNet, rows: pd.DataFrame, target: str, rng: np.random.Generator
) -> Iterator[tuple[float, float]]:
    """Only the inputs shift: rows are drawn in proportion to their rank in one column."""
    right = np.array(net.model.labels)[net.predict(rows).choices] == rows[target].to_numpy()
    for name in rng.choice(_numeric(net, rows), 5):
        chances = rows[name].rank(ascending=bool(rng.integers(2))).fillna(0).to_numpy()
        chances = chances / chances.sum()
        drawn = rng.choice(len(rows), 5000, p=chances)
        truth, expected = right[drawn].mean(), net.drift(rows.iloc[drawn]).expected_accuracy
        assert expected is not None
        yield abs(expected - truth), 1.96 * np.sqrt(truth * (1 - truth) * (chances @ chances))


def _speed() -> Row:
    rng = np.random.default_rng(0)
    cells = rng.normal(size=(1_020_000, 30)) + rng.normal(size=(1_020_000, 1))
    table = pd.DataFrame(cells).add_prefix("x")
    training, window = table[:20_000], table[20_000:]
    net = learn_network(
        training.assign(y=training["x0"] + training["x1"] > rng.normal(size=20_000)),
        target="y",
        learner="ensemble",
    )
    start = time.process_time()
    net.drift(window)
    seconds, answers = time.process_time() - start, _evidently([(training, window)])
    work = "A report on 1,000,000 x 30, with the default model's predictions, in CPU time"
    return Row(work, seconds, "s", "Evidently", answers[0]["seconds"] if answers else None, 10)


def _evidently(pairs: list[tuple[pd.DataFrame, pd.DataFrame]]) -> list[dict[str, Any]]:
    if not (python := os.environ.get("BNSERVE_EVIDENTLY_PYTHON")):
        return []
    with tempfile.TemporaryDirectory() as folder:
        for number, pair in enumerate(pairs):
            for name, table in zip(("reference", "window"), pair, strict=True):
                table.to_parquet(Path(folder, f"{number}-{name}.parquet"), index=False)
        command = [python, "-I", "-Wignore", str(Path(__file__).with_name("evidently_peer.py")), folder]
        printed = subprocess.check_output(command, text=True, env={**os.environ, "DO_NOT_TRACK": "1"})
    return [json.loads(line) for line in printed.splitlines()]
