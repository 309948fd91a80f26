"""Costs that name an action, in every protocol. The classes are numbers, and the action is text."""

import io
import uuid

import pandas as pd
import pytest

from tests.examples import RED_ROW, paint_rows
from tests.service.calls import PARQUET, ok, predict, train
from tests.stack import wait_until

ROWS = [RED_ROW, dict.fromkeys(RED_ROW)]


def costs(action, price=0.2):
    return {"0": {action: price}, "1": {action: price}}


@pytest.fixture(scope="module")
def referring(http):
    rows = [{**row, "y": int(row["y"] == "yes")} for row in paint_rows()]
    columns = {"size": {"kind": "categorical"}}
    job = train(http, f"refer-{uuid.uuid4().hex[:8]}", rows, columns=columns, costs=costs("refer"))
    assert 0 < job["metrics"]["action_share"] <= 1
    return job["model"]


@pytest.mark.parametrize(
    ("action", "fields"), [("refer", {}), ('100% "sure"', {"costs": costs('100% "sure"')})]
)
def test_every_protocol_answers_with_the_action(http, referring, action, fields):
    model = f"/v1/models/{referring}"
    assert [one["class"] for one in predict(http, referring, *ROWS, **fields)["predictions"]] == [1, action]
    table = http.post(f"{model}/predict", json={"rows": ROWS, **fields}, headers={"Accept": PARQUET})
    assert pd.read_parquet(io.BytesIO(table.content))["class"].tolist() == ["1", action]
    scored = ok(http.post(f"{model}/invocations", json={"dataframe_records": ROWS, "params": fields}))
    assert [one["class"] for one in scored["predictions"]] == [1, action]
    inputs = [
        {"name": name, "datatype": "BYTES", "shape": [2], "data": [str(cell), None]}
        for name, cell in RED_ROW.items()
    ]
    inferred = ok(http.post(f"/v2/models/{referring}/infer", json={"inputs": inputs, "parameters": fields}))
    assert (inferred["outputs"][0]["datatype"], inferred["outputs"][0]["data"]) == ("BYTES", ["1", action])


def test_a_request_can_do_without_the_stored_action(http, referring):
    assert [one["class"] for one in predict(http, referring, *ROWS, costs={})["predictions"]] == [1, 1]


def test_the_log_has_the_action_that_was_answered(http, referring):
    ok(http.put(f"/v1/models/{referring}/logging", json={"enabled": True}))
    given = wait_until(lambda: predict(http, referring, ROWS[1])["predictions"][0].get("id"))
    assert ok(http.get(f"/v1/models/{referring}/predictions/{given}"))["class"] == "refer"
