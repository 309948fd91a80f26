"""Public tables, and five-fold scores on them. Fold = row number mod 5."""

import csv
import json
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.data import data_path
from bnserve.errors import BnserveWarning

FOLDS = 5


@dataclass(frozen=True)
class Result:
    """`models` are the folds' fitted estimators; `seconds` is the mean CPU time of one fit."""

    accuracy: float
    log_loss: float
    seconds: float
    models: list[Any]


def tables(folder: str = "uci") -> Iterator[tuple[str, pd.DataFrame, pd.Series]]:
    for name, facts in json.loads(data_path(folder, "index.json").read_text()).items():
        kinds = dict.fromkeys(facts["nominal"], "category")
        table = pd.read_csv(
            data_path(folder, f"{name}.csv"), keep_default_na=False, na_values=[""], dtype=kinds
        )
        yield name, table.iloc[:, :-1], table.iloc[:, -1]


def recorded(peer: str) -> dict[str, tuple[float, float]]:
    """A peer's accuracy and log loss by table, as recorded with the data on the same folds."""
    with data_path("uci-peers.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["peer"] == peer]
    return {row["table"]: (float(row["accuracy"]), float(row["log_loss"])) for row in rows}


def cross_validate(make: Callable[[], Any], features: pd.DataFrame, labels: pd.Series) -> Result:
    models, start = [], time.process_time()
    for fold in range(FOLDS):
        training = np.arange(len(labels)) % FOLDS != fold
        models.append(make().fit(features[training], labels[training]))
    seconds = (time.process_time() - start) / FOLDS
    return Result(*held_out_scores(models, features, labels), seconds, models)


def held_out_scores(models: list[Any], features: pd.DataFrame, labels: pd.Series) -> tuple[float, float]:
    """Accuracy, and log loss clipped at 1e-6, of each fold's model on its own fold."""
    right, losses = [], []
    for fold, model in enumerate(models):
        with warnings.catch_warnings(action="ignore", category=BnserveWarning):  # a fold may hold new values
            posteriors = model.predict_proba(features.iloc[fold::FOLDS])
        is_true = labels.to_numpy()[fold::FOLDS, np.newaxis] == model.classes_
        right.append(is_true[np.arange(len(is_true)), posteriors.argmax(axis=1)])
        losses.append(-np.log(np.maximum((posteriors * is_true).sum(axis=1), 1e-6)))
    return float(np.concatenate(right).mean()), float(np.concatenate(losses).mean())
