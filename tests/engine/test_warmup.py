import subprocess
import sys

from numba.core.dispatcher import Dispatcher

from bnserve import BayesNet
from bnserve.formats.stored import dump_model, load_model
from bnserve.learning.learners.table import LEARNERS
from bnserve.warmup import warm_predictions, warm_questions, warm_up
from tests.engine.learning.tables import mixed, trained
from tests.engine.numeric.tables import stays


def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("bnserve.")]
    kernels = [each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)]
    return {
        f"{each.__module__}.{each.__name__}{signature}" for each in kernels for signature in each.signatures
    }


def print_kernels_that_warming_missed():
    warm_up()
    warm, table = compiled(), mixed()
    hidden = {"arcs": [["H", name] for name in table], "hidden": {"H": 2}, "method": "gradient"}
    for learner in LEARNERS:
        model = trained(table, learner, hidden if learner == "expert" else {}, evaluation={"folds": 2}).model
        net, row = BayesNet(model), {"visits": 2, "weight": 0.5}
        net.predict(table), net.predict([row] * 50), net.query(row), net.query_batch([{"evidence": row}] * 2)
        net.most_probable(row), net.sample(9), net.explain(row), net.next_test(row), net.describe()
        net.predict(table[:30], interval=0.9, reasons=2, rarity=True), net.query(row, interval=0.9)
        net.impute([row] * 2)
        long = mixed(3000).assign(code=[f"k{row % 300}" for row in range(3000)])
        trained(long, learner, hidden | {"max_steps": 2} if learner == "expert" else {})
    for learner in ("auto", "tan"):
        for amounts in (stays(300), stays(3000).assign(code=[f"k{row % 300}" for row in range(3000)])):
            amounts["age"] = amounts["age"].mask(amounts.index % 7 == 0)
            folds = {"folds": 2 if len(amounts) < 1000 else 0}
            net, row = BayesNet(trained(amounts, learner, evaluation=folds).model), {"age": 70}
            net, whole = BayesNet(load_model(dump_model(net.model))), amounts.dropna()
            net.predict(amounts, above=[3]), net.predict(whole), net.predict([row]), net.predict([row] * 50)
            net.predict(amounts[:30], reasons=2, rarity=True), net.query(row), net.query({"y": 4})
            net.most_probable(row), net.sample(9, numbers=True), net.explain(row), net.next_test(row)
            net.impute([row] * 2), net.describe()
    trained(table, "optimal", target=None, evaluation={})
    print(len(warm) > 20, *sorted(compiled() - warm), sep="\n")


def test_nothing_is_left_to_compile_after_warming_up():
    script = f"from {__name__} import print_kernels_that_warming_missed as show; show()"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines() == ["True"]


def print_kernels_that_a_server_missed():
    warm_predictions()
    warm_questions()
    warm, net = compiled(), BayesNet(load_model(sys.stdin.buffer.read()))
    net.predict([{"age": 70}]), net.predict([{"age": 70, "ward": "medical", "noise": 0}] * 50, above=[3])
    print(net.model.response is not None, *sorted(compiled() - warm), sep="\n")


def test_a_server_has_nothing_to_compile_for_the_default_model_of_a_number():
    script = f"from {__name__} import print_kernels_that_a_server_missed as show; show()"
    stored = dump_model(trained(stays(200), "auto").model)
    assert subprocess.check_output([sys.executable, "-c", script], input=stored).splitlines() == [b"True"]
