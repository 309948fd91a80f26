"""The prediction log: what goes in by each protocol, how it is read, and how it goes again."""

import io
import json
import time

import pandas as pd
import pytest

from bnserve_cli import Client
from bnserve_store.actions.monitoring import log
from bnserve_store.monitoring.entries import EntryWriter, read_json, table_of
from bnserve_store.monitoring.periods import DAY, Span
from tests.customers import customers
from tests.service.calls import PARQUET, bearer, ok, predict, refused
from tests.service.monitoring.conftest import records, train_on, with_ids
from tests.stack import wait_until


def test_the_log_is_off_until_it_is_switched_on(http, churn, name):
    assert "id" not in predict(http, name, {"fee": 40})["predictions"][0]
    assert ok(http.get(f"{churn}/predictions"))["items"] == []
    refused(http.post(f"{churn}/outcomes", json={"rows": [{"id": 1, "left": "no"}]}), 422, "off")
    refused(http.put(f"{churn}/logging", json={"retention_days": 0}), 422, "retention_days")
    refused(http.put("/v1/models/nobody/logging", json={"enabled": True}), 404, "nobody")

    ok(http.put(f"{churn}/logging", json={"enabled": True, "retention_days": 7}))
    made = [one["id"] for one in predict(http, name, {"fee": 40}, {"fee": 40})["predictions"]]
    assert len(set(made)) == 2
    assert ok(http.put(f"{churn}/logging", json={"enabled": False}))["retention_days"] == 7
    predict(http, name, {"fee": 41})
    assert [one["id"] for one in ok(http.get(f"{churn}/predictions"))["items"]] == made[::-1]
    assert ok(http.get(f"{churn}/predictions/{made[0]}"))["inputs"] == {"fee": 40}


def test_every_protocol_gives_an_id_that_finds_the_prediction(http, api, logged, name):
    costs = {"yes": {"no": 9}}
    row = {"customer": "a/1 %s", "fee": 61.5, "plan": None}
    answer = http.post(
        f"{logged}/predict", json={"rows": [row], "costs": costs}, headers={"X-Request-ID": "r1"}
    )
    (given,) = ok(answer)["predictions"]
    found = ok(http.get(f"{logged}/predictions/a%2F1%20%25s"))
    assert {key: found[key] for key in given} == given
    assert (found["inputs"], found["options"], found["request_id"]) == (row, {"costs": costs}, "r1")
    assert (found["version"], found["outcome"]) == (1, None)
    assert abs(pd.Timestamp(found["time"]).timestamp() - time.time()) < 600
    assert "a/1" not in api.log.read_text()

    table = http.post(f"{logged}/predict", content="customer,fee\n007,30\n,31\n", headers={"Accept": PARQUET})
    ids = pd.read_parquet(io.BytesIO(table.content))["prediction_id"].tolist()
    assert ids[0] == "007"
    parquet = pd.DataFrame({"fee": [32.1]}, dtype="float32").to_parquet()
    ids.append(ok(http.post(f"{logged}/predict", content=parquet))["predictions"][0]["id"])
    invoked = http.post(
        f"{logged}/invocations", json={"dataframe_split": {"columns": ["fee"], "data": [[33]]}}
    )
    ids.append(ok(invoked)["predictions"][0]["prediction_id"])
    tensor = {"name": "fee", "shape": [20], "datatype": "FP64", "data": [34.0] * 20}
    outputs = ok(http.post(f"/v2/models/{name}/infer", json={"inputs": [tensor]}))["outputs"]
    ids.append({one["name"]: one["data"] for one in outputs}["prediction_id"][19])
    fees = [float(ok(http.get(f"{logged}/predictions/{one}"))["inputs"]["fee"]) for one in ids]
    assert fees == [30, 31, 32.1, 33, 34]


@pytest.mark.parametrize("own", ["https://shop.example/a/", "/a", "..", "a\nb"])
def test_any_id_can_be_looked_up_and_deleted(api, http, logged, name, own):
    predict(http, name, {"customer": own, "fee": 50})
    with Client(api.url) as client:
        assert client.prediction(name, own)["id"] == own
        client.delete_prediction(name, own)
    assert ok(http.get(f"{logged}/predictions"))["items"] == []


def test_odd_cells_do_not_stop_the_log(http, logged):
    cells = {"fee": [1.5], "day": [pd.Timestamp("2027-01-31")], "raw": [b"\xff"], "many": [[1, 2]]}
    table = pd.DataFrame(cells).assign(plan=pd.Categorical(["plus"]), wait=pd.Timedelta("1min"))
    ok(http.post(f"{logged}/predict", content=table.to_parquet()))
    (latest,) = ok(http.get(f"{logged}/predictions"))["items"]
    assert latest["inputs"] == {
        "fee": 1.5,
        "day": "2027-01-31",
        "raw": "\\xff",
        "many": [1, 2],
        "plan": "plus",
        "wait": 60,
    }
    assert http.get(f"{logged}/predictions", headers={"Accept": "text/csv"}).status_code == 200


def test_what_orjson_cannot_write_is_logged_too(stack, paint):
    rows = [{"id": "\ud800", "big": 10**30, "deep": json.loads("[" * 300 + "]" * 300)}]
    found = stack.store.cache.get(paint).net.predict([{}])
    ids, line = EntryWriter().entry(1, ["no", "yes"], rows, found, {}, None, "id")
    (row,) = table_of([line]).to_pylist()
    assert (ids, row["id"], read_json(row["inputs"])["big"]) == (["?"], "?", 10**30)


def test_the_log_comes_in_pages_and_as_a_table(http, logged, name):
    rows = with_ids(customers(70, 1)).drop(columns="left")
    answers = predict(http, name, *records(rows))["predictions"]
    ids, page = [], {}
    while page is not None:
        found = ok(http.get(f"{logged}/predictions", params={"limit": 30, **page}))
        ids += [one["id"] for one in found["items"]]
        page = found["next_page"] and {"page": found["next_page"]}
        predict(http, name, {"customer": "later", "fee": 50, "note": "=1+1"})  # pages stay as they were
    assert ids == rows["customer"].tolist()[::-1]
    assert len(ok(http.get(f"{logged}/predictions", params={"id": "later"}))["items"]) == 3
    assert ok(http.get(f"{logged}/predictions", params={"version": 2}))["items"] == []
    assert ok(http.get(f"{logged}/predictions", params={"until": "1h"}))["items"] == []
    refused(http.get(f"{logged}/predictions", params={"page": "x"}), 422, "page")

    table = pd.read_csv(io.StringIO(http.get(f"{logged}/predictions", headers={"Accept": "text/csv"}).text))
    assert table["fee"][:70].tolist() == rows["fee"].tolist()
    assert table["posterior_yes"][:70].tolist() == pytest.approx([one["posterior"]["yes"] for one in answers])
    assert table["note"][70:].tolist() == ["'=1+1"] * 3


def test_the_table_of_versions_with_other_classes_says_what_the_pages_say(http, logged, name):
    train_on(http, name, customers(300, 2).replace({"left": {"no": "zzz"}}), promote="never")
    for ref, fee, paid in (
        (name, 20, True),
        (f"{name}:2", "21.5", 1),
        (name, 90.0, None),
        (f"{name}:2", 95, "y"),
    ):
        predict(http, ref, {"customer": f"at {fee}", "fee": fee, "paid": paid})
    ok(http.post(f"{logged}/outcomes", json={"rows": [{"id": "at 20", "left": "no"}]}))
    table = pd.read_parquet(
        io.BytesIO(http.get(f"{logged}/predictions", headers={"Accept": PARQUET}).content)
    )
    rows = {row["prediction_id"]: row.dropna() for _, row in table.iterrows()}
    for one in ok(http.get(f"{logged}/predictions"))["items"]:
        row = rows[one["id"]]
        assert (row["class"], row["version"], row.get("outcome")) == (
            one["class"],
            one["version"],
            one["outcome"],
        )
        assert row.filter(like="posterior_").to_dict() == {
            f"posterior_{k}": p for k, p in one["posterior"].items()
        }
    assert {(row["fee"], row.get("paid")) for row in rows.values()} == {
        ("20", "true"),
        ("21.5", "1"),
        ("90", None),
        ("95", "y"),
    }


def test_reading_the_log_takes_its_own_scope(guarded, paint):
    for key in ("key-to-predict", "key-to-train"):
        refused(guarded.get(f"/v1/models/{paint}/predictions", headers=bearer(key)), 403, "log")
        refused(guarded.put(f"/v1/models/{paint}/logging", headers=bearer(key)), 403, "admin")
    refused(guarded.post("/v1/datasets", json={"log": paint}, headers=bearer("key-to-train")), 403, "log")


def stored_ids(mlflow_server, name):
    files = (mlflow_server.artifacts / "bnserve" / "logs" / name).rglob("*.parquet")
    return sorted(one for file in files for one in pd.read_parquet(file)["id"])


def test_deleting_by_id_removes_the_rows_from_the_files(http, mlflow_server, logged, name):
    predict(
        http,
        name,
        {"customer": "ann", "fee": 50},
        {"customer": "bob", "fee": 50},
        {"customer": "ann", "fee": 50},
    )
    ok(http.post(f"{logged}/outcomes", content="customer,left\nann,yes\nbob,no\n"))
    assert http.delete(f"{logged}/predictions/ann").status_code == 204
    assert stored_ids(mlflow_server, name) == ["bob", "bob"]
    refused(http.get(f"{logged}/predictions/ann"), 404, "ann")
    refused(http.delete(f"{logged}/predictions/ann"), 404, "ann")


def test_rows_expire(http, stack, mlflow_server, logged, name, monkeypatch):
    predict(http, name, {"customer": "ann", "fee": 50})
    ok(http.post(f"{logged}/outcomes", content="customer,left\nann,yes\n"))
    log.expire(stack.store, name)
    assert stored_ids(mlflow_server, name) == ["ann", "ann"]
    later = time.time() + 91 * DAY
    with monkeypatch.context() as patch:
        patch.setattr(log, "time", type("Clock", (), {"time": staticmethod(lambda: later)}))
        assert list(log.PredictionLog(stack.store, name).tables(Span())) == []
        log.expire(stack.store, name)
    assert stored_ids(mlflow_server, name) == []


def test_deleting_a_model_deletes_what_was_counted_and_logged(http, stack, mlflow_server, logged, name):
    predict(http, name, *records(with_ids(customers(30, 1))))
    ok(http.get(f"{logged}/predictions"))
    predict(http, name, {"customer": "still in the process", "fee": 50})
    assert http.delete(logged).status_code == 204
    refused(http.get(f"{logged}/predictions"), 404, name)  # which passes on what the process held
    with stack.store.redis.connect() as redis:
        left = [key for kind in ("counts", "log") for key in redis.keys(f"bnserve:{kind}:*{name}*")]
    assert (left, stored_ids(mlflow_server, name)) == ([], [])
    assert name not in [one.model for one in stack.store.counts.gauges()]

    train_on(http, name, customers(200, 0))
    assert ok(http.get(f"{logged}/logging"))["enabled"] is False
    assert ok(http.get(f"{logged}/drift"))["rows"] == 0


def test_a_worker_moves_the_log_out_of_redis_unasked(http, stack, mlflow_server, logged, name):
    predict(http, name, {"customer": "ann", "fee": 50})
    wait_until(
        lambda: ok(http.get(f"{logged}/logging"))["logged"] and name not in stack.store.log_stream.waiting()
    )
    assert stored_ids(mlflow_server, name) == ["ann"]


def test_a_move_of_an_alias_records_its_reason_and_its_key(http, guarded, churn):
    moves = {"first": (http, None), "second": (guarded, "It won the replay."), "third": (guarded, None)}
    for alias, (client, reason) in moves.items():
        ok(client.put(f"{churn}/aliases/{alias}", json={"version": 1, "reason": reason}))
    third, second, first, _ = ok(http.get(f"{churn}/alias-history"))["items"]
    assert (second["reason"], first["key"], len(second["key"])) == ("It won the replay.", None, 6)
    assert (third["key"], third["reason"]) == (second["key"], first["reason"])
