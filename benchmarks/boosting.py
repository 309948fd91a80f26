"""`auto` beside boosting and logistic regression on 14 public tables, with whole rows and partial ones."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from benchmarks import uci
from benchmarks.classifiers import Bnserve, CatBoost, LightGbm, LightGbmWithGaps, Logistic
from benchmarks.timing import Row, best_time
from bnserve.errors import BnserveWarning
from bnserve.formats.stored import dump_model
from bnserve.warmup import warm_up

# Set aside from the tuning of accuracy.
SET_ASIDE = (
    "climate-model-simulation-crashes", "ilpd", "mfeat-karhunen", "wdbc", "attrition", "credit_data",
    "Default",
)  # fmt: skip
# How many of so many features are known.
LEVELS: dict[str, Callable[[int], int]] = {
    "1": lambda features: 1,
    "3": lambda features: min(3, features),
    "half": lambda features: round(0.5 * features),
    "70%": lambda features: round(0.7 * features),
    "all": lambda features: features,
}
WHOLE_ROW_PEERS = {"CatBoost": CatBoost, "LightGBM": LightGbm, "logistic regression": Logistic}
PARTIAL_ROW_PEERS = {"LightGBM with gaps": LightGbmWithGaps, "tan": partial(Bnserve, learner="tan")}


@dataclass(frozen=True)
class Measured:
    """One contender on one table. The times are in CPU seconds for a fit, and wall seconds for a row."""

    table: str
    rows: int
    classes: int
    accuracy: float
    log_losses: dict[str, float]
    slopes: dict[str, float]
    fit_seconds: float
    row_seconds: float
    stored_bytes: int


def run() -> list[Row]:
    warnings.simplefilter("ignore", BnserveWarning)
    warm_up()
    peers = {name: measure_all(make) for name, make in (WHOLE_ROW_PEERS | PARTIAL_ROW_PEERS).items()}
    return compare(measure_all(Bnserve), peers)


def measure_all(make: Callable[[pd.DataFrame], Any]) -> list[Measured]:
    return [_measure(make, *table) for table in uci.tables("wider")]


def compare(ours: list[Measured], peers: dict[str, list[Measured]]) -> list[Row]:
    def beside(
        work: str, names: Any, figure: Callable[[list[Measured]], Any], unit: str = "", **more: Any
    ) -> list[Row]:
        return [Row(work, figure(ours), unit, name, figure(peers[name]), **more) for name in names]

    rows = []
    for group, tables in (("all 14", [each.table for each in ours]), ("7 set aside", SET_ASIDE)):
        accuracy = partial(_mean, tables, None)
        rows += beside(f"{group}: accuracy", WHOLE_ROW_PEERS, accuracy, higher_is_better=True)
        for level in LEVELS:
            rivals = peers if level == "all" else [*PARTIAL_ROW_PEERS, "logistic regression"]
            rows += beside(
                f"{group}: log loss, {level} known", rivals, partial(_mean, tables, level), target=1
            )
    rows += beside("Fit, summed", WHOLE_ROW_PEERS, lambda own: sum(each.fit_seconds for each in own), "s")
    rows += beside("Fit, summed over two classes", ["LightGBM"], _two_class_seconds, "s", target=1)
    rows += beside(
        "One row, median", WHOLE_ROW_PEERS, lambda own: np.median([e.row_seconds for e in own]), "s"
    )
    sizes = [each.stored_bytes / 1e6 for each in ours]
    rows += [
        Row("Stored size, median", np.median(sizes), "MB"),
        Row("Stored size, largest", max(sizes), "MB"),
    ]
    return rows + list(_calibration(ours))


def _measure(
    make: Callable[[pd.DataFrame], Any], name: str, features: pd.DataFrame, labels: pd.Series
) -> Measured:
    classes, truth = np.unique(labels, return_inverse=True)
    turns = np.random.default_rng(0).random(features.shape).argsort(axis=1).argsort(axis=1)
    shown = {level: features.mask(turns >= known(features.shape[1])) for level, known in LEVELS.items()}
    posteriors, seconds = {level: np.empty((len(truth), len(classes))) for level in LEVELS}, 0.0
    for fold in range(uci.FOLDS):
        model, held_out = make(features), np.arange(len(truth)) % uci.FOLDS == fold
        inputs, start = model.inputs(features[~held_out]), time.process_time()
        model.fit(inputs, truth[~held_out])
        seconds += (time.process_time() - start) / uci.FOLDS
        for level, table in shown.items():
            posteriors[level][held_out] = model.posteriors(model.inputs(table[held_out]))
    logs = {level: np.log(np.maximum(values, 1e-6)) for level, values in posteriors.items()}
    return Measured(
        name,
        len(truth),
        len(classes),
        accuracy=np.mean(posteriors["all"].argmax(axis=1) == truth),
        log_losses={level: _log_loss(values, truth) for level, values in logs.items()},
        slopes={level: _slope(values, truth) for level, values in logs.items()},
        fit_seconds=seconds,
        row_seconds=best_time(partial(model.posteriors, model.inputs(features[:1])), 100),
        stored_bytes=len(dump_model(model.net.model)) if isinstance(model, Bnserve) else 0,
    )


def _log_loss(logs: Any, truth: Any) -> float:
    return -logs[np.arange(len(truth)), truth].mean()


def _slope(logs: Any, truth: Any) -> float:
    """The power on P(class | evidence) / P(class) with the least log loss. It is 1 where they are right."""
    prior = np.log(np.bincount(truth) / len(truth))
    return minimize_scalar(
        lambda power: _log_loss(log_softmax(prior + power * (logs - prior), axis=1), truth), bounds=(0, 10)
    ).x


def _mean(tables: Sequence[str], level: str | None, measured: list[Measured]) -> float:
    """The mean log loss at a level or, with none, the mean accuracy."""
    chosen = [each for each in measured if each.table in tables]
    return np.mean([each.accuracy if level is None else each.log_losses[level] for each in chosen])


def _two_class_seconds(measured: list[Measured]) -> float:
    return sum(each.fit_seconds for each in measured if each.classes == 2)


def _calibration(measured: list[Measured]) -> Iterator[Row]:
    slopes = {
        (e.table, level): slope for e in measured if e.rows >= 1000 for level, slope in e.slopes.items()
    }
    yield Row("Share of slopes from 0.8 to 1.25", np.mean([0.8 <= s <= 1.25 for s in slopes.values()]), "")
    for (table, level), slope in slopes.items():
        if not 0.8 <= slope <= 1.25:
            yield Row(f"Slope on {table}, {level} known", slope, "")
