import subprocess
import sys

from numba.core.dispatcher import Dispatcher

from bnserve import BayesNet
from bnserve.learning.learners.table import LEARNERS
from bnserve.warmup import warm_up
from tests.engine.learning.tables import mixed, trained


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
    trained(table, "optimal", target=None, evaluation={})
    print(len(warm) > 20, *sorted(compiled() - warm), sep="\n")


def test_nothing_is_left_to_compile_after_warming_up():
    script = f"from {__name__} import print_kernels_that_warming_missed as show; show()"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines() == ["True"]
