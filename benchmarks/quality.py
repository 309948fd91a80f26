"""Accuracy, log loss, size and time of each learner on the 30 tables, beside Weka's recorded figures."""

import time
import warnings
from functools import partial

import numpy as np

from benchmarks import uci
from benchmarks.classifiers import Bnserve, LightGbm
from benchmarks.timing import Row
from bnserve import BayesNetClassifier
from bnserve.errors import BnserveWarning
from bnserve.learning.learners.table import LEARNERS
from bnserve.warmup import warm_up

WEKA = {"naive_bayes": "weka-nb", "tan": "weka-tan", "aode": "weka-aode", "kdb": "weka-k2-3"}


def run() -> list[Row]:
    warnings.simplefilter("ignore", BnserveWarning)
    warm_up()
    rows = [row for learner in LEARNERS if learner != "expert" for row in _rows(learner)]
    return [*rows, *_rows("auto", "learn"), _beside_boosting()]


def _beside_boosting() -> Row:
    """One fit on each whole table."""
    seconds = [0.0, 0.0]
    for _, features, labels in uci.tables():
        for place, model in enumerate([Bnserve(features, "ensemble"), LightGbm(features)]):
            inputs, classes, start = model.inputs(features), labels.factorize()[0], time.process_time()
            model.fit(inputs, classes)
            seconds[place] += time.process_time() - start
    return Row("ensemble: fit on all rows, summed", seconds[0], "s", "LightGBM", seconds[1], 4)


def _rows(learner: str, gaps: str = "unknown") -> list[Row]:
    figures, name = [], learner if gaps == "unknown" else f"{learner}, learning from gaps"
    for _, features, labels in uci.tables():
        result = uci.cross_validate(partial(BayesNetClassifier, learner, gaps=gaps), features, labels)
        parameters = np.mean([model.metrics_["parameters"] for model in result.models])
        figures.append((result.accuracy, result.log_loss, parameters, result.seconds))
    accuracies, losses, sizes, seconds = np.transpose(figures)
    peer = WEKA.get(learner, "")
    accuracy, loss = np.mean(list(uci.recorded(peer).values()), axis=0) if peer else (None, None)
    return [
        Row(f"{name}: accuracy", accuracies.mean(), "", peer, accuracy, higher_is_better=True),
        Row(f"{name}: log loss", losses.mean(), "", peer, loss),
        Row(f"{name}: parameters, median", float(np.median(sizes)), ""),
        Row(f"{name}: fit, summed", seconds.sum()),
    ]
