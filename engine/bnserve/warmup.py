"""Compile the kernels, or load them from numba's cache, before a user waits for them.

`python -m bnserve.warmup` compiles them all.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from bnserve.bayes_net import BayesNet
from bnserve.core.density import Density
from bnserve.core.model import Model, check_model
from bnserve.core.network import Network, Variable
from bnserve.core.pooling import Pooling
from bnserve.core.response import Calibration, Response, Steps, Surface
from bnserve.data.cells import lookup
from bnserve.data.files.uniform_rows import load_json
from bnserve.data.options import ColumnOverride
from bnserve.data.reading import read_blocks
from bnserve.data.schema.coding import code_frame
from bnserve.evaluation.folds import Evaluation
from bnserve.inference import amounts
from bnserve.learning.learners.table import LEARNERS
from bnserve.learning.spec import TrainingSpec
from bnserve.learning.train import train
from bnserve.monitoring import tally

# A loop that has no chord, so that an elimination order has to be searched for.
_LOOP = [
    ("cause", "number"),
    ("number", "count"),
    ("count", "class"),
    ("cause", "word"),
    ("word", "category"),
    ("category", "class"),
]
_OPTIONS = {"expert": {"arcs": _LOOP, "hidden": {"cause": 2}, "restarts": 0, "max_steps": 2}}
# States that a byte cannot hold have kernels of their own.
_MANY_BINS = ColumnOverride(cuts=tuple(np.linspace(-3, 3, 256).tolist()))


def warm_up() -> None:
    """Train every learner on a small made-up table, and question each model in every way."""
    lookup.warm_up()
    amounts.warm_up()
    table = _table()
    plain, wide = code_frame(table, {}, "class"), code_frame(table, {"number": _MANY_BINS}, "class")
    for name in [name for name in LEARNERS if name != "auto"]:
        spec = TrainingSpec("class", name, _OPTIONS.get(name, {}), evaluation=Evaluation(2))
        model = train(plain, spec).model
        check_model(model)
        _question(BayesNet(model), table)
        train(wide, replace(spec, evaluation=Evaluation(0)))
    numbers = table.assign(amount=table["count"] + table["number"].fillna(0))
    spec = TrainingSpec("amount", "ensemble", evaluation=Evaluation(2))
    BayesNet(train(code_frame(numbers, {}, "amount"), spec).model).predict(table)


def warm_predictions() -> None:
    """Only what a server needs in order to predict, which takes no training."""
    lookup.warm_up()
    tally.warm_up()
    amounts.warm_up()
    net = _small_net()
    net.predict([dict.fromkeys("bcde", "on")])
    net.predict([{"b": "on"}, {}])
    net.predict(load_json(b'{"rows": [%b{"b": "on"}]}' % (b'{"b": "on"}, ' * 2000))["rows"])
    for block in read_blocks(b"b,c\n" + b"on,off\n" * 100, columns=net.model.columns):
        net.predict(block)


def warm_questions() -> None:
    net = _small_net()
    net.query({"c": "on"}, interval=0.9)
    net.predict([dict.fromkeys("bcde", "on"), {}], interval=0.9)
    net.most_probable()
    net.sample(1)
    net.explain({"c": "on"})
    net.next_test({})
    net.describe()
    BayesNet(replace(net.model, pooling=None)).sensitivity("a", "on")
    _small_regressor().predict([{"b": "on"}, {}])


def warm_everything() -> None:
    warm_up()
    warm_predictions()
    warm_questions()


def _small_net() -> BayesNet:
    """Five nodes in a loop, which takes every step of compiling a junction tree; and a density."""
    variables = tuple(Variable(name, ("on", "off")) for name in "abcde")
    parents = ((), (0,), (1,), (0,), (2, 3))
    tables = tuple(np.full((2,) * (len(some) + 1), 0.5) for some in parents)
    density = Density({"b": np.eye(2, 1)}, (0, 1), np.full(2, 0.5), np.eye(2, 1), np.ones((1, 1, 1)), 5.0)
    model = Model.of_network(Network(variables, parents, tables, experience=np.ones(11)), "a")
    return BayesNet(replace(model, pooling=Pooling(np.ones(2), np.zeros(2), (density,))))


def _small_regressor() -> BayesNet:
    variables = Variable("b", ("on", "off")), Variable("y", ("low", "high"), cuts=(0.0,))
    steps, line = Steps(np.zeros((1, 1, 2)), np.zeros((1, 2))), np.array([0.0, 1.0])
    scores = dict.fromkeys("by", np.eye(2, 1))
    density = Density(scores, (0,), np.ones(1), np.zeros((1, 2)), np.eye(2)[np.newaxis], 5.0)
    calibrations = Calibration(0.0, 0.0, line), Calibration(1.0, 1.0, line)
    response = Response(("b",), np.zeros(1), (Surface(line, line, steps, steps),), density, calibrations)
    model = Model.of_network(Network(variables, ((), ()), (np.full(2, 0.5),) * 2), "y")
    pooling, shares = (
        Pooling(np.zeros(1), np.zeros(2), response=response),
        dict.fromkeys("by", np.full(2, 0.5)),
    )
    model = replace(model, shares=shares, pooling=pooling, numeric_target=True)
    check_model(model)
    return BayesNet(model)


def _question(net: BayesNet, table: pd.DataFrame) -> None:
    row = {"word": "high"}
    net.predict(table)
    net.predict([row])
    net.predict(table[:2], interval=0.9, reasons=1)
    net.query(row, interval=0.9)
    net.most_probable(row)
    net.sample(2, row)
    net.explain(row)
    net.next_test(row)
    net.describe()


def _table() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    cause = rng.normal(size=300)
    noisy = cause + rng.normal(size=(4, len(cause)))
    return pd.DataFrame(
        {
            "number": np.where(rng.random(len(cause)) < 0.1, np.nan, noisy[0]),
            "count": noisy[1].round().astype(np.int64),
            "word": np.where(noisy[2] > 0, "high", "low"),
            "category": pd.Categorical(noisy[3] > 0),
            "class": np.where(cause > 0, "yes", "no"),
        }
    )


if __name__ == "__main__":
    warm_everything()
