"""MLflow's own tools load, serve and package a version."""

import json
import subprocess
import sys
import sysconfig
from importlib.metadata import packages_distributions
from pathlib import Path

import httpx
import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
import yaml
from mlflow.models.flavor_backend_registry import get_flavor_backend
from packaging.utils import canonicalize_name

from bnserve import learn_network
from bnserve_cli.servers.children import Program
from bnserve_store.flavor import model_files
from tests.engine.tables import stays
from tests.examples import RED_ROW, RED_ROW_YES
from tests.stack import PATIENCE, Server, free_port

TWO_ROWS = [RED_ROW, {**RED_ROW, "size": None}]
TWO_ANSWERS = [RED_ROW_YES, 245 / 293]


@pytest.fixture(scope="module")
def folder(stack, mlflow_client, tmp_path_factory):
    """The files of a version, as MLflow downloads them."""
    uri = f"models:/{stack.train('paint-for-mlflow').model}@champion"
    return Path(mlflow.artifacts.download_artifacts(uri, dst_path=str(tmp_path_factory.mktemp("model"))))


@pytest.fixture(scope="module")
def invoke(stack, mlflow_server, folder, tmp_path_factory):
    """Posts to `mlflow models serve`."""
    port = free_port()
    options = ["--env-manager", "local", "--port", str(port), "--model-uri", "models:/paint-for-mlflow/1"]
    environment = {
        **stack.environment,
        "PATH": f"{Path(sys.executable).parent}:{stack.environment['PATH']}",
        "MLFLOW_TRACKING_URI": mlflow_server.url,
        "MLFLOW_DISABLE_TELEMETRY": "true",
    }
    program = Program("serve", [sys.executable, "-m", "mlflow", "models", "serve", *options], environment)
    server = Server(program, tmp_path_factory.mktemp("serve") / "log", f"http://127.0.0.1:{port}")
    try:
        server.wait_until(lambda: httpx.get(f"{server.url}/ping"))
        yield lambda **body: httpx.post(f"{server.url}/invocations", json=body, timeout=PATIENCE)
    finally:
        server.kill()


def column(answer, name="posterior_yes"):
    assert answer.is_success, answer.text
    return [row[name] for row in answer.json()["predictions"]]


def test_a_frame_may_have_gaps_and_lack_columns(folder):
    model = mlflow.pyfunc.load_model(str(folder))
    assert model.metadata.get_input_schema().input_names()[-3:] == ["colour", "size", "zone"]
    answer = model.predict(pd.DataFrame([RED_ROW, {**RED_ROW, "size": np.nan}]))
    assert answer["class"].tolist() == ["yes", "yes"]
    assert answer["posterior_yes"].tolist() == pytest.approx(TWO_ANSWERS)
    without_size = model.predict(pd.DataFrame([{"colour": "red", "zone": "NA"}]))
    assert without_size["posterior_yes"].tolist() == pytest.approx(TWO_ANSWERS[1:])
    with pytest.raises(Exception, match="none of the model's columns"):
        model.predict(pd.DataFrame([{"age": 3}]))


@pytest.mark.parametrize(
    "body",
    [
        {"dataframe_records": TWO_ROWS},
        {
            "dataframe_split": {
                "columns": ["zone", "colour", "size"],
                "data": [["NA", "red", 1], ["NA", "red", None]],
            }
        },
        {"dataframe_split": {"data": [["red", 1, "NA"], ["red", None, "NA"]]}},
        {"instances": TWO_ROWS},
        {"instances": [["red", 1, "NA"], ["red", None, "NA"]]},
        {"inputs": TWO_ROWS},
        {"inputs": [["red", 1, "NA"], ["red", None, "NA"]]},
        {"inputs": {"colour": ["red", "red"], "size": [1, None], "zone": ["NA", "NA"]}},
        {"inputs": {"colour": ["red", "red"], "size": ["1", ""], "zone": ["NA", "NA"]}},
    ],
)
def test_every_form_of_input_gets_the_same_answers(invoke, body):
    assert column(invoke(**body)) == pytest.approx(TWO_ANSWERS)


@pytest.mark.parametrize("row", [["red", 1], ["red", 1, "NA", "yes"], ["red", 1, "NA", "yes", 7]])
def test_a_matrix_of_another_width_is_refused(invoke, row):
    answer = invoke(inputs=[row])
    assert (answer.status_code, "needs 3 values" in answer.text) == (400, True)


def test_parameters_change_the_answer(invoke):
    def with_params(**params):
        return invoke(dataframe_records=[RED_ROW], params=params)

    # The model's own prior odds of yes are 7 to 5.
    odds = RED_ROW_YES / (1 - RED_ROW_YES) / (7 / 5) / 99
    assert column(with_params(class_prior={"yes": 0.01, "no": 0.99})) == pytest.approx([odds / (1 + odds)])
    assert column(with_params(costs={"no": {"yes": 100}}), "class") == ["no"]
    assert with_params(class_prior={"maybe": 1}).status_code == 400
    assert "gaps" in with_params(gaps="whatever").json()["message"]


def test_the_image_builder_finds_both_environments(folder, tmp_path):
    backend = get_flavor_backend(str(folder), docker_build=True, env_manager=None)
    backend.generate_dockerfile(str(folder), str(tmp_path))
    assert "FROM python:3." in (tmp_path / "Dockerfile").read_text()
    files = mlflow.models.Model.load(folder).flavors["python_function"]["env"]
    conda = yaml.safe_load((folder / files["conda"]).read_text())
    assert conda["dependencies"][-1]["pip"] == (folder / "requirements.txt").read_text().split()


def test_a_model_needs_only_its_requirements_and_bnserve_is_not_among_them(folder, tmp_path):
    script = f"""
import inspect, json, sys
import mlflow.pyfunc, pandas

answer = mlflow.pyfunc.load_model({str(folder)!r}).predict(pandas.DataFrame([{RED_ROW}]))
ours = [module for name, module in list(sys.modules.items()) if name.startswith("bnserve")]
used = {{inspect.getmodule(value) for module in ours for value in vars(module).values()}} - {{None}}
names = sorted({{module.__name__.partition(".")[0] for module in used}})
print(json.dumps([answer["posterior_yes"][0], sys.modules["bnserve.bayes_net"].__file__, names]))
"""
    # With -S, Python does not follow the link to an editable install.
    environment = {"PYTHONPATH": sysconfig.get_path("purelib"), "HOME": str(tmp_path), "DO_NOT_TRACK": "1"}
    environment["NUMBA_DISABLE_JIT"] = "1"  # compiling would take longer than all the rest
    output = subprocess.check_output([sys.executable, "-S", "-c", script], env=environment, cwd=tmp_path)
    chance, source, modules = json.loads(output)
    assert (chance, source) == (pytest.approx(RED_ROW_YES), f"{folder}/source.zip/bnserve/bayes_net.py")
    required = {line.partition("==")[0] for line in (folder / "requirements.txt").read_text().split()}
    providers = packages_distributions()
    needed = {canonicalize_name(providers[name][0]) for name in modules if name in providers} - {"bnserve"}
    assert "numba" in needed
    assert needed <= required - {"bnserve"} == required


def test_an_installed_bnserve_wins_over_the_models_copy(folder):
    script = "import sys; sys.path.insert(0, sys.argv[1]); import bnserve.errors as it; print(it.__file__)"
    assert b"source.zip" not in subprocess.check_output([sys.executable, "-c", script, folder / "source.zip"])


def test_a_number_takes_its_quantiles_and_limits_as_parameters(tmp_path):
    net, rows = learn_network(stays(300, 0), "tan", target="days"), pd.DataFrame({"age": [30, None]}, [5, 2])
    for name, content in model_files(net.model, "run", "model").items():
        (tmp_path / name).write_bytes(content)
    model = mlflow.pyfunc.load_model(str(tmp_path))
    assert list(model.predict(rows)) == model.metadata.get_output_schema().input_names()
    for params in ({}, {"quantiles": [0.25], "above": [7, 9.5]}):
        wanted = pd.DataFrame(net.predict(rows, **params).amounts.columns(), rows.index)
        pd.testing.assert_frame_equal(model.predict(rows, params=params), wanted)
    with pytest.raises(mlflow.MlflowException, match="from 0 to 1"):
        model.predict(rows, params={"quantiles": [50]})
