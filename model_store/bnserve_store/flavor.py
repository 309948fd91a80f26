"""A model as MLflow's own tools load, serve and package it: a `pyfunc` folder with no pickle in it.

No package index has bnserve, so the folder carries the engine's source for environments that lack it.
"""

import io
import platform
import zipfile
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import orjson
import pandas as pd
import yaml

import bnserve
from bnserve.bayes_net import BayesNet
from bnserve.core.model import Model
from bnserve.data.cells.meaning import text_of
from bnserve.errors import BnserveError
from bnserve.formats.stored import FORMAT_VERSION, dump_model, load_model
from bnserve.inference.amounts import DEFAULT_QUANTILES
from bnserve_store import signature
from bnserve_store.signature import class_type, input_names, output_names

MODEL_FILE = "model.bnserve"

_SOURCE_FILE = "source.zip"
_MLFLOW_VERSION = version("mlflow")
_TYPES = {bool: "boolean", int: "long", float: "double"}
# What loading and predicting import.
_LIBRARIES = (
    *("chardet", "defusedxml", "marshmallow", "marshmallow-dataclass", "mlflow", "numba", "numpy"),
    *("orjson", "pandas", "pyarrow", "python-calamine", "pyyaml", "scipy"),
)


def model_files(model: Model, run_id: str, model_id: str) -> dict[str, bytes]:
    """The content of the folder, by file name."""
    description = {
        "flavors": {
            "bnserve": {"data": MODEL_FILE, "format_version": FORMAT_VERSION},
            "python_function": {
                "loader_module": __name__,
                "code": _SOURCE_FILE,
                "data": MODEL_FILE,
                "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
                "python_version": platform.python_version(),
            },
        },
        "mlflow_version": _MLFLOW_VERSION,
        "model_id": model_id,
        "run_id": run_id,
        "signature": _signature(model),
    }
    return {MODEL_FILE: dump_model(model), "MLmodel": _as_yaml(description), **_environment_files()}


class PyfuncModel:
    """What `mlflow.pyfunc.load_model` wraps."""

    def __init__(self, net: BayesNet) -> None:
        self._net = net

    def get_raw_model(self) -> BayesNet:
        return self._net

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        from mlflow.exceptions import MlflowException  # slow to import, and bnserve's servers never need it

        model = self._net.model
        given = {name: value for name, value in (params or {}).items() if len(value)}  # MLflow adds defaults
        try:
            rows = _named_rows(rows, input_names(model))
            predictions = self._net.predict(rows, **given)
        except BnserveError as error:  # MLflow's server would hide the text of any error but its own
            raise MlflowException.invalid_parameter_value(str(error)) from error
        if predictions.amounts is not None:
            return pd.DataFrame(predictions.amounts.columns(), rows.index)
        answer = pd.DataFrame(predictions.posteriors, rows.index, output_names(model)[1:])
        answers = (*model.labels, *predictions.actions)
        answer.insert(0, "class", [answers[decision] for decision in predictions.decisions.tolist()])
        return answer


def _load_pyfunc(path: str) -> PyfuncModel:
    return PyfuncModel(BayesNet(load_model(Path(path).read_bytes())))


def _named_rows(rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Undoes what MLflow makes of a matrix, and of columns of text."""
    if rows.columns.empty:  # MLflow has dropped the columns that the signature does not name
        raise BnserveError("The input has none of the model's columns.")
    if isinstance(rows.columns[0], int):
        if list(rows.columns) != list(range(len(names))):
            raise BnserveError(
                f"A row with no names needs {len(names)} values, one for each of the inputs. On Spark, pass "
                "the columns by name, as one `struct`."
            )
        return rows.set_axis(names, axis="columns")
    if len(rows) == 1 and all(isinstance(cell, list) for cell in rows.iloc[0]):
        return pd.DataFrame(rows.iloc[0].to_dict())
    return rows


def _signature(model: Model) -> dict[str, str]:
    """MLflow silently drops every column and parameter that this does not declare."""
    names = input_names(model)
    # The columns of a matrix are called 0, 1 and so on, and MLflow knows 0 only in the first place. One
    # more than is needed shows that a matrix is too wide.
    positions = range(len(names) + 1)
    # Optional and of any type: one gap turns a column of integers into floats, or of text into objects.
    optional = {"type": "any", "required": False}
    inputs = [{"name": name, **optional} for name in (*positions, *names)]
    # Spark makes its columns of these types.
    of_class = _TYPES.get(class_type(model), "string")
    outputs = [
        {"name": name, "type": of_class if name == "class" else "double"} for name in output_names(model)
    ]
    params: list[dict[str, Any]] = [{"name": "gaps", "type": "string", "default": "model"}]
    if model.numeric_target:
        for name, default in (("quantiles", DEFAULT_QUANTILES), ("above", ())):
            params.append({"name": name, "type": "double", "shape": [-1], "default": default})
    elif by_class := {text_of(label): optional for label in model.labels}:
        for name in ("costs", "class_prior"):
            params.append({"name": name, "type": "object", "properties": by_class, "default": {}})
    parts = {"inputs": inputs, "outputs": outputs, "params": params}
    return {name: orjson.dumps(part).decode() for name, part in parts.items()}


@cache
def _environment_files() -> dict[str, bytes]:
    python = platform.python_version()
    requirements = [f"{library}=={version(library)}" for library in _LIBRARIES]
    virtualenv = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    conda = {
        "name": "bnserve-model",
        "channels": ["conda-forge"],
        "dependencies": [f"python={python}", "pip", {"pip": requirements}],
    }
    return {
        "requirements.txt": "".join(f"{line}\n" for line in requirements).encode(),
        "python_env.yaml": _as_yaml(virtualenv),
        "conda.yaml": _as_yaml(conda),
        _SOURCE_FILE: _zipped_source(),
    }


def _zipped_source() -> bytes:
    """The two packages lack their top `__init__.py`. So they are namespace packages (PEP 420), which Python
    takes only if it finds no ordinary one: where bnserve is installed, no code of the model's is run."""
    engine = Path(bnserve.__file__).parent
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.mkdir("bnserve")
        for file in sorted(set(engine.rglob("*.py")) - {engine / "__init__.py"}):
            archive.write(file, file.relative_to(engine.parent))
        archive.mkdir("bnserve_store")
        for file in map(Path, (__file__, signature.__file__)):
            archive.write(file, f"bnserve_store/{file.name}")
    return content.getvalue()


def _as_yaml(value: object) -> bytes:
    return yaml.dump(value, Dumper=yaml.CSafeDumper, encoding="utf-8")
