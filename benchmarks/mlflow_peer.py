"""`mlflow models serve` with scikit-learn's CategoricalNB, which takes the same bodies as `/invocations`."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import mlflow.sklearn
import numpy as np
import pandas as pd
from sklearn.naive_bayes import CategoricalNB

from benchmarks.served import cores
from bnserve_cli.servers.children import Program
from tests.stack import Server, free_port, plain_environment


@contextmanager
def mlflow_serve(codes: pd.DataFrame, classes: np.ndarray) -> Iterator[Server]:
    """It is set up to be fast: its columns are integer codes, and it has no signature to check."""
    with tempfile.TemporaryDirectory() as name:
        folder, port, programs = Path(name), free_port(), Path(sys.executable).parent
        mlflow.sklearn.save_model(
            CategoricalNB().fit(codes, classes),
            folder / "model",
            pip_requirements=["scikit-learn"],
            pyfunc_predict_fn="predict_proba",
        )
        command = f"taskset -c {cores()[0]} mlflow models serve --env-manager local -m model -p {port}"
        environment = {**plain_environment(), "MLFLOW_DISABLE_TELEMETRY": "true"}
        environment["PATH"] = f"{programs}:{environment['PATH']}"
        server = Server(
            Program("MLflow", command.split(), environment), folder / "log", f"http://127.0.0.1:{port}"
        )
        try:
            server.wait_until(lambda: httpx.get(f"{server.url}/ping", trust_env=False).is_success)
            yield server
        finally:
            server.kill()
