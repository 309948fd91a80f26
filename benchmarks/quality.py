"""Accuracy, log loss, size and time of each learner on the 30 tables, beside Weka's recorded figures."""

from functools import partial

import numpy as np

from benchmarks import uci
from benchmarks.timing import Row
from bnserve import BayesNetClassifier
from bnserve.learning.learners.table import LEARNERS
from bnserve.warmup import warm_up

WEKA = {"naive_bayes": "weka-nb", "tan": "weka-tan", "aode": "weka-aode", "kdb": "weka-k2-3"}
# These two have a benchmark of their own, and the expert learner needs a graph.
ELSEWHERE = ("auto", "ensemble", "expert")


def run() -> list[Row]:
    warm_up()
    return [row for learner in LEARNERS if learner not in ELSEWHERE for row in _rows(learner)]


def _rows(learner: str) -> list[Row]:
    figures = []
    for _, features, labels in uci.tables():
        result = uci.cross_validate(partial(BayesNetClassifier, learner), features, labels)
        parameters = np.mean([model.metrics_["parameters"] for model in result.models])
        figures.append((result.accuracy, result.log_loss, parameters, result.seconds))
    accuracies, losses, sizes, seconds = np.transpose(figures)
    peer = WEKA.get(learner, "")
    accuracy, loss = np.mean(list(uci.recorded(peer).values()), axis=0) if peer else (None, None)
    return [
        Row(f"{learner}: accuracy", accuracies.mean(), "", peer, accuracy, higher_is_better=True),
        Row(f"{learner}: log loss", losses.mean(), "", peer, loss),
        Row(f"{learner}: parameters, median", float(np.median(sizes)), ""),
        Row(f"{learner}: fit, summed", seconds.sum()),
    ]
