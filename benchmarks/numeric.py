"""The default model for a number beside LightGBM and NGBoost, on whole rows and with 30% of cells absent."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from ngboost import NGBRegressor
from scipy.stats import gmean

from benchmarks import classifiers, uci
from benchmarks.timing import Row, best_time
from bnserve import BayesNetRegressor
from bnserve.errors import BnserveWarning

LEVELS = np.arange(5, 100, 10) / 100
ABSENT = 0.3
# No setting was chosen on these.
SET_ASIDE = ("energy", "abalone", "Wage")


class Bnserve(classifiers.Bnserve):
    def fit(self, inputs: Any, labels: Any) -> None:
        self.net = BayesNetRegressor().fit(inputs, labels).network_

    def quantiles(self, inputs: Any) -> Any:
        return self.net.predict(inputs, quantiles=LEVELS).amounts.quantiles


class LightGbm(classifiers.LightGbm):
    """One model for each quantile: 300 trees of 15 leaves, at the rate 0.05. Their answers are sorted."""

    def fit(self, inputs: Any, labels: Any) -> None:
        settings = {"objective": "quantile", "learning_rate": 0.05, "num_leaves": 15, "num_threads": 1}
        dataset = self._dataset(inputs, labels)
        self._boosters = [
            lightgbm.train(settings | {"alpha": level, "verbose": -1}, dataset, 300) for level in LEVELS
        ]

    def quantiles(self, inputs: Any) -> Any:
        return np.sort(np.column_stack([one.predict(inputs, num_threads=1) for one in self._boosters]))


class LightGbmWithGaps(LightGbm, classifiers.LightGbmWithGaps):
    """It meets each row whole, and twice more with cells hidden."""


class NgBoost(classifiers.Logistic):
    """With its defaults, on indicators and numbers."""

    def fit(self, inputs: Any, labels: Any) -> None:
        self._model = NGBRegressor(verbose=False, random_state=0).fit(inputs, labels)

    def quantiles(self, inputs: Any) -> Any:
        return self._model.pred_dist(inputs).dist.ppf(LEVELS[:, np.newaxis]).T


@dataclass(frozen=True)
class Measured:
    """One contender on one table. Each pair is for whole rows, and for rows with cells absent."""

    pinball: tuple[float, float]
    cover: tuple[float, float]
    fit_seconds: float
    row_seconds: float


def run() -> list[Row]:
    warnings.simplefilter("ignore", BnserveWarning)
    tables = {name: table for name, *table in uci.tables("numeric")}
    for features, target in tables.values():
        Bnserve(features).fit(features, target)  # So that no kernel is loaded while the clock runs.
    contenders = {
        "": Bnserve,
        "LightGBM": LightGbm,
        "NGBoost": NgBoost,
        "LightGBM with gaps": LightGbmWithGaps,
    }
    found = {
        who: {name: _measure(make, *tables[name]) for name in tables} for who, make in contenders.items()
    }
    return list(_compare(found.pop(""), found))


def _compare(ours: dict[str, Measured], peers: dict[str, dict[str, Measured]]) -> Iterator[Row]:
    groups = {name: [name] for name in ours} | {"all six": list(ours), "three set aside": SET_ASIDE}
    for group, names in groups.items():
        for peer, absent in (("LightGBM", 0), ("NGBoost", 0), ("LightGBM with gaps", 1)):
            work, target = f"{group}{absent * ', cells absent'}", 1 / 0.98 if peer == "LightGBM" else 1
            mine, theirs = (
                gmean([own[name].pinball[absent] for name in names]) for own in (ours, peers[peer])
            )
            yield Row(f"{work}: pinball loss", mine, "", peer, theirs, target if len(names) > 1 else None)
            if len(names) == 1:
                mine, theirs = (own[group].cover[absent] for own in (ours, peers[peer]))
                yield Row(f"{work}: cover", mine, "", peer, theirs, higher_is_better=True)
    for peer in ("LightGBM", "NGBoost"):
        both = ours.values(), peers[peer].values()
        mine, theirs = (sum(each.fit_seconds for each in own) for own in both)
        yield Row("Fit, summed", mine, "s", peer, theirs, 2)
        mine, theirs = (np.median([each.row_seconds for each in own]) for own in both)
        yield Row("One row, median", mine, "s", peer, theirs, 2)


def _measure(make: Callable[[pd.DataFrame], Any], features: pd.DataFrame, target: pd.Series) -> Measured:
    truth, seconds = target.to_numpy(float), 0.0
    partial_rows = features.mask(np.random.default_rng(0).random(features.shape) < ABSENT)
    found = np.full((2, len(truth), len(LEVELS)), np.nan)
    for fold in range(uci.FOLDS):
        model, held_out = make(features), np.arange(len(truth)) % uci.FOLDS == fold
        inputs, start = model.inputs(features[~held_out]), time.process_time()
        model.fit(inputs, truth[~held_out])
        seconds += (time.process_time() - start) / uci.FOLDS
        for place, table in enumerate([features] if make is NgBoost else [features, partial_rows]):
            found[place, held_out] = model.quantiles(model.inputs(table[held_out]))
    misses = truth[:, np.newaxis] - found
    return Measured(
        pinball=tuple(np.maximum(LEVELS * misses, (LEVELS - 1) * misses).mean(axis=(1, 2))),
        cover=tuple(((misses[..., 0] >= 0) & (misses[..., -1] <= 0)).mean(axis=1)),
        fit_seconds=seconds,
        row_seconds=best_time(partial(model.quantiles, model.inputs(features[:1])), 20),
    )
