"""Training through the service that `bnserve up` starts, and the time that it takes to start.

The client and all the servers share one core, as does each peer. BNSERVE_BENCHMARK_ROWS sets the size of
the large table.
"""

import logging
import os
import tempfile
import uuid
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import mlflow.sklearn
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import BernoulliNB

from benchmarks.data import data_path
from benchmarks.launched import Launched, one_core, up
from benchmarks.served import KEY, cores
from benchmarks.timing import Row, best_time

ROWS = int(os.environ.get("BNSERVE_BENCHMARK_ROWS", 5_000_000))
WORDS = pa.array(["low", "mid", "high", "none", "peak"])
MIB = 2**20


def run() -> list[Row]:
    cores()
    bank = data_path("raw", "bank.csv")
    with tempfile.TemporaryDirectory() as folder:
        home, rows = Path(folder, "home"), []
        for kind in ("a new home", "a used home"):
            with up(home) as servers:
                rows.append(Row(f"Start `bnserve up` on {kind}, all cores", servers.start_seconds))
        with one_core(), up(home) as servers:
            return [*rows, first_prediction(servers, bank), *large_table(servers, Path(folder, "large.csv"))]


def first_prediction(servers: Launched, bank: Path) -> Row:
    def ours() -> None:
        name = servers.train(bank, uuid.uuid4().hex, "y", learner="tan")["model"]
        servers.http.post(f"/v1/models/{name}/predict", json={"rows": [{"age": 40}]}).raise_for_status()

    os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_TRACKING_TOKEN": KEY}
    logging.getLogger("mlflow").setLevel(logging.ERROR)
    mlflow.set_tracking_uri(servers.mlflow_url)
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        theirs = best_time(lambda: log_with_scikit_learn(bank))
    work = "From `POST /v1/train` (TAN, bank.csv) to the first prediction"
    return Row(work, best_time(ours), peer="scikit-learn, logged and registered", theirs=theirs, target=1)


def log_with_scikit_learn(bank: Path) -> None:
    """The peer is spared its imports, MLflow's slow search for requirements, and any loading or serving."""
    table, name = pd.read_csv(bank, sep=";"), uuid.uuid4().hex
    features, classes = pd.get_dummies(table.drop(columns="y")), table["y"]
    posteriors = cross_val_predict(BernoulliNB(), features, classes, cv=5, method="predict_proba")
    model = BernoulliNB().fit(features, classes)
    accuracy = accuracy_score(classes, model.classes_[posteriors.argmax(axis=1)])
    mlflow.set_experiment(name)
    with mlflow.start_run():
        mlflow.log_params(model.get_params())
        mlflow.log_metrics({"accuracy": accuracy, "log_loss": log_loss(classes, posteriors)})
        mlflow.sklearn.log_model(
            model, name=name, registered_model_name=name, pip_requirements=["scikit-learn"]
        )


def large_table(servers: Launched, path: Path) -> list[Row]:
    def train() -> None:
        job = servers.train(path, uuid.uuid4().hex, "class", learner="tan", evaluation='{"folds": 0}')
        # Deleted, so that the next upload of the file is not spared its storing.
        servers.http.delete(f"/v1/datasets/{job['datasets'][0]}").raise_for_status()

    write_table(path)
    size = path.stat().st_size / MIB
    ours = best_time(train, 2)
    alone = pyarrow.csv.ReadOptions(use_threads=False)
    theirs = best_time(lambda: pyarrow.csv.read_csv(path, alone), 2)
    work = f"Train TAN over HTTP on a CSV of {ROWS:,} x 50"
    return [
        Row(work, ours, peer="pyarrow.csv.read_csv", theirs=theirs, target=1 / 4),
        Row(
            "The worker's peak memory for it", worker_peak(servers.pid), "MiB", "the file", size, target=1 / 2
        ),
    ]


def write_table(path: Path) -> None:
    """Forty columns of words and ten of numbers, each of which depends on the class."""
    rng = np.random.default_rng(1)
    with path.open("wb") as file:
        for first in range(0, ROWS, 100_000):
            classes = rng.integers(3, size=min(100_000, ROWS - first))
            shape = len(classes)
            columns = {f"w{i}": WORDS.take((classes + rng.binomial(4, 0.5, shape)) % 5) for i in range(40)}
            columns |= {f"n{i}": rng.normal(50 + classes, 10).round(1) for i in range(10)}
            options = pyarrow.csv.WriteOptions(include_header=first == 0, quoting_style="none")
            pyarrow.csv.write_csv(pa.table({**columns, "class": WORDS.take(classes)}), file, options)


def worker_peak(pid: int) -> float:
    """The largest resident size, in MiB, that any of the worker's processes has had."""
    peak = 0.0
    for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        if Path(f"/proc/{child}/cmdline").read_text().endswith("worker\0"):
            status = Path(f"/proc/{child}/status").read_text()
            peak = max(peak, int(status.partition("VmHWM:")[2].split()[0]) / 1024, worker_peak(int(child)))
    return peak
