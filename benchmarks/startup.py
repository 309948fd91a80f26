"""What a user waits for in a new process, with and without compiled kernels on disk."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.launched import BNSERVE
from benchmarks.timing import Row, best_time, timed

FIRST_FIT = """
from sklearn.datasets import load_wine
from bnserve import BayesNetClassifier
X, y = load_wine(return_X_y=True, as_frame=True)
BayesNetClassifier({learner!r}).fit(X, y).predict(X)
"""
WARM_UP = "import runpy; runpy.run_module('bnserve.warmup', run_name='__main__')"


def run() -> list[Row]:
    rows = [Row("`bnserve --help`", best_time(partial(subprocess.check_output, [BNSERVE, "--help"]), 5))]
    for code in (
        "import bnserve",
        "from bnserve import read_network",
        "from bnserve import BayesNetClassifier",
    ):
        rows.append(Row(f"`{code}`", best_time(partial(_python, code), 3)))
    for learner in ("tan", "auto"):
        with tempfile.TemporaryDirectory() as cache:
            for when in ("on a new install", "in a later process"):
                seconds, _ = timed(partial(_python, FIRST_FIT.format(learner=learner), NUMBA_CACHE_DIR=cache))
                rows.append(Row(f"Import, fit `{learner}` and predict, {when}", seconds))
    with tempfile.TemporaryDirectory() as cache:
        seconds, _ = timed(partial(_python, WARM_UP, NUMBA_CACHE_DIR=cache))
        rows.append(Row("`python -m bnserve.warmup` on a new install", seconds))
        seconds, _ = timed(partial(_python, FIRST_FIT.format(learner="auto"), NUMBA_CACHE_DIR=cache))
        rows.append(Row("Import, fit `auto` and predict, after that", seconds))
    return rows


def _python(code: str, **variables: str) -> None:
    subprocess.run([sys.executable, "-c", code], env={**os.environ, **variables}, check=True)
