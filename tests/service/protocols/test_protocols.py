"""The Open Inference Protocol and MLflow's scoring protocol, with their own clients."""

import json

import numpy as np
import pandas as pd
import pytest
import tritonclient.http as triton
from mlflow.pyfunc.scoring_server.client import ScoringServerClient
from tritonclient.utils import InferenceServerException

from tests.examples import RED_ROW, RED_ROW_YES
from tests.service.calls import PARQUET, near, ok, predict, shares, train

FRAME = pd.DataFrame({"colour": ["red", None, "red"], "size": [1, 1, None], "zone": ["NA"] * 3})
FRAME_YES = [RED_ROW_YES, 49 / 55, 245 / 293]


@pytest.fixture
def triton_client(api):
    with triton.InferenceServerClient(api.url.removeprefix("http://"), network_timeout=120) as client:
        yield client


def triton_input(name, values, datatype, binary=False):
    tensor = triton.InferInput(name, list(values.shape), datatype)
    return tensor.set_data_from_numpy(values, binary_data=binary)


def tensor(name, data, datatype="BYTES", shape=None, **more):
    return {"name": name, "data": data, "datatype": datatype, "shape": shape or [len(data)], **more}


def outputs(response):
    return {output["name"]: output["data"] for output in ok(response)["outputs"]}


def test_triton_reads_health_and_metadata(triton_client, paint):
    assert triton_client.is_server_live() and triton_client.is_server_ready()
    assert triton_client.is_model_ready(paint) and triton_client.is_model_ready(paint, "1")
    assert not triton_client.is_model_ready(paint, "2")
    assert triton_client.get_server_metadata()["name"] == "bnserve"
    metadata = triton_client.get_model_metadata(paint)
    assert [one["name"] for one in metadata["inputs"]] == ["colour", "size", "zone"]
    assert metadata["outputs"][0] == {"name": "class", "datatype": "BYTES", "shape": [-1, 1]}


@pytest.mark.parametrize("copies", [1, 20])
def test_triton_predicts_with_gaps(triton_client, paint, copies):
    inputs = [
        triton_input("colour", np.array([["red"], [""], ["red"]] * copies, object), "BYTES"),
        triton_input("size", np.array([1, 1, np.nan] * copies), "FP64"),
        triton_input("zone", np.array(["NA"] * 3 * copies, object), "BYTES"),
    ]
    result = triton_client.infer(paint, inputs, "1", request_id="first")
    assert result.as_numpy("posterior_yes").ravel().tolist() == near(FRAME_YES * copies)
    assert result.as_numpy("class").tolist() == [["yes"]] * 3 * copies
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("first", "1")
    wanted = [triton.InferRequestedOutput("class", binary_data=False)]
    costly = triton_client.infer(paint, inputs, outputs=wanted, parameters={"costs": '{"no": {"yes": 100}}'})
    assert [(one["name"], set(one["data"])) for one in costly.get_response()["outputs"]] == [
        ("class", {"no"})
    ]


def test_triton_is_told_why_it_is_refused(triton_client, paint):
    with pytest.raises(InferenceServerException, match="binary_data=False"):
        triton_client.infer(paint, [triton_input("size", np.ones(1), "FP64", binary=True)])
    with pytest.raises(InferenceServerException, match=r"404.*nobody"):
        triton_client.infer("nobody", [triton_input("size", np.ones(1), "FP64")])


@pytest.mark.parametrize("count", [2, 40])
def test_a_matrix_holds_the_columns_in_training_order(http, name, count):
    matrix = np.random.default_rng(1).integers(0, 3, (60, 3)).tolist()
    rows = [{"a": a, "y": int(a + b > 2), "b": b, "c": c} for a, b, c in matrix]
    train(http, name, rows, columns={column: {"kind": "categorical"} for column in "abc"})
    expected = predict(http, name, *rows[:count])
    for data in (matrix[:count], np.ravel(matrix[:count]).tolist()):
        found = outputs(
            http.post(f"/v2/models/{name}/infer", json={"inputs": [tensor("x", data, "INT64", [count, 3])]})
        )
        assert found["posterior_1"] == near(shares(expected, "1"))
        assert found["class"] == [one["class"] for one in expected["predictions"]]


@pytest.mark.parametrize(("other", "share"), [(2, 49 / 79), (-5, 7 / 12), (2**40, 7 / 12), (None, 7 / 12)])
def test_a_long_tensor_may_hold_any_integer_or_null(http, paint, other, share):
    request = {"inputs": [tensor("size", [1] * 30 + [other], "INT64")]}
    found = outputs(http.post(f"/v2/models/{paint}/infer", json=request))["posterior_yes"]
    assert found == near([196 / 241] * 30 + [share])


def test_cells_in_json_are_decoded_and_absent_columns_are_named(http, paint):
    size = tensor("size", ["1", '"1"', "null"], parameters={"content_type": "pd_json"})
    response = http.post(f"/v2/models/{paint}/infer", json={"inputs": [size]})
    assert outputs(response)["posterior_yes"] == near([196 / 241, 196 / 241, 7 / 12])
    assert "colour" in response.json()["parameters"]["warnings"]


@pytest.mark.parametrize(
    ("request_body", "word"),
    [
        ({}, "inputs"),
        ({"inputs": [tensor("size", [1, 2], shape=[3])]}, "shape"),
        ({"inputs": [tensor("size", [1]), tensor("zone", ["NA", "EU"])]}, "same number"),
        ({"inputs": [tensor("size", [1]), tensor("size", [2])]}, "once"),
        ({"inputs": [tensor("x", [1, 2], shape=[1, 2])]}, "3 columns"),
        ({"inputs": [tensor("height", [1])]}, "height"),
        ({"inputs": [tensor("size", [1])], "outputs": [{"name": "klass"}]}, "'class'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_tensors_get_the_protocols_own_error(http, paint, request_body, word):
    response = http.post(f"/v2/models/{paint}/infer", json=request_body)
    assert response.headers["Content-Type"] == "application/json"
    assert word in ok(response, 400)["error"]


def test_mlflows_client_scores_at_a_models_own_address(api, paint):
    client = ScoringServerClient("127.0.0.1", f"{api.url.rpartition(':')[2]}/v1/models/{paint}")
    client.ping()
    assert client.get_version().startswith("3.")
    found = client.invoke(FRAME).get_predictions()
    assert (found["class"].tolist(), found["posterior_yes"].tolist()) == (["yes"] * 3, near(FRAME_YES))
    assert set(
        client.invoke(FRAME, {"costs": {"no": {"yes": 100}}, "other": 1}).get_predictions()["class"]
    ) == {"no"}


@pytest.mark.parametrize(
    ("body", "media_type"),
    [
        ({"dataframe_split": {"data": [["red", 1, "NA"]]}}, None),
        ({"dataframe_split": {"columns": ["zone", "size", "colour"], "data": [["NA", 1, "red"]]}}, None),
        ({"dataframe_records": [RED_ROW]}, None),
        ({"instances": [RED_ROW]}, None),
        ({"instances": [["red", 1, "NA"]]}, None),
        ({"inputs": RED_ROW}, None),
        ({"inputs": {name: [cell] for name, cell in RED_ROW.items()}}, None),
        (FRAME[:1].to_csv(index=False), "text/csv"),
        (FRAME[:1].to_parquet(), PARQUET),
    ],
    ids=range(9),
)
def test_the_default_model_takes_each_of_mlflows_forms(guarded, body, media_type):
    content, headers = (
        body if media_type else json.dumps(body),
        {"Content-Type": media_type or "application/json"},
    )
    expected = {"class": "yes", "posterior_yes": near(RED_ROW_YES), "posterior_no": near(1 - RED_ROW_YES)}
    assert ok(guarded.post("/invocations", content=content, headers=headers)) == {"predictions": [expected]}


def test_mlflows_errors_have_its_codes(http, guarded):
    assert (
        ok(guarded.post("/invocations", json={"inputs": [], "instances": []}), 400)["error_code"]
        == "BAD_REQUEST"
    )
    assert ok(guarded.post("/invocations", content="a", headers={"Content-Type": "text/plain"}), 415)[
        "message"
    ]
    assert ok(guarded.post("/invocations", json={"instances": [{}] * 51}), 413)["message"]
    missing = ok(http.post("/invocations", json={"instances": []}), 404)
    assert (
        missing["error_code"] == "RESOURCE_DOES_NOT_EXIST" and "BNSERVE_DEFAULT_MODEL" in missing["message"]
    )
    assert guarded.get("/ping").text == "\n"
