"""A model as MLflow stores and loads it: a `pyfunc` folder with no pickle in it."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import orjson
import pandas as pd
import yaml

from bnserve.bayes_net import BayesNet
from bnserve.core.model import Model
from bnserve.errors import BnserveError
from bnserve.formats.stored import FORMAT_VERSION, dump_model, load_model
from bnserve_store.signature import input_names, output_names

MODEL_FILE = "model.bnserve"

_REQUIREMENT = f"bnserve=={version('bnserve')}"
_MLFLOW_VERSION = version("mlflow")


def model_files(model: Model, run_id: str, model_id: str) -> dict[str, bytes]:
    python = platform.python_version()
    description = {
        "flavors": {
            "bnserve": {"data": MODEL_FILE, "format_version": FORMAT_VERSION},
            "python_function": {
                "loader_module": __name__,
                "data": MODEL_FILE,
                "env": {"virtualenv": "python_env.yaml"},
                "python_version": python,
            },
        },
        "mlflow_version": _MLFLOW_VERSION,
        "model_id": model_id,
        "run_id": run_id,
        "signature": _signature(model),
    }
    environment = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    return {
        MODEL_FILE: dump_model(model),
        "MLmodel": _as_yaml(description),
        "python_env.yaml": _as_yaml(environment),
        "requirements.txt": f"{_REQUIREMENT}\n".encode(),
    }


class PyfuncModel:
    """What `mlflow.pyfunc.load_model` wraps."""

    def __init__(self, net: BayesNet) -> None:
        self._net = net

    def get_raw_model(self) -> BayesNet:
        return self._net

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        if rows.columns.empty:  # MLflow has dropped the columns that the signature does not name
            raise BnserveError("The input has none of the model's columns.")
        labels = self._net.model.labels
        predictions = self._net.predict(rows)
        answer = pd.DataFrame(predictions.posteriors, rows.index, output_names(self._net.model)[1:])
        answer.insert(0, "class", [labels[choice] for choice in predictions.choices.tolist()])
        return answer


def _load_pyfunc(path: str) -> PyfuncModel:
    return PyfuncModel(BayesNet(load_model(Path(path).read_bytes())))


def _as_yaml(value: object) -> bytes:
    return yaml.dump(value, Dumper=yaml.CSafeDumper, encoding="utf-8")


def _signature(model: Model) -> dict[str, str]:
    # Optional and of any type: one gap turns a column of integers into floats, or of text into objects.
    inputs = [{"name": name, "type": "any", "required": False} for name in input_names(model)]
    outputs = [{"name": name, "type": "any" if name == "class" else "double"} for name in output_names(model)]
    sides = {"inputs": inputs, "outputs": outputs}
    return {side: orjson.dumps(columns).decode() for side, columns in sides.items() if columns}
