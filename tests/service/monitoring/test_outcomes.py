"""Outcomes, and what is made of them: performance, a dataset and a replay."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from bnserve_store.actions.monitoring.performance import publish_performance
from bnserve_store.monitoring.joining import join_outcomes
from tests.customers import customers
from tests.service.calls import ended, ok, predict, refused, shares, succeeded
from tests.service.monitoring.conftest import records, train_on, with_ids
from tests.stack import wait_until


def send_outcomes(http, path, rows):
    return ok(http.post(f"{path}/outcomes", content=rows[["customer", "left"]].to_csv(index=False)))


def classes(answer):
    return np.array([one["class"] for one in answer["predictions"]])


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(["predicted", "yes", "no", None])), max_size=12)
)
def test_the_join_against_a_walk_through_the_events(events):
    expected = {}
    for case in "ab":
        waiting, settled, early = [], [], None
        for moment, (_, event) in filter(lambda pair: pair[1][0] == case, enumerate(events)):
            if event != "predicted":
                settled, waiting = waiting or settled, []
                early = None if settled else [event]
                expected |= dict.fromkeys(settled, event)
            elif early:
                settled, expected[moment], early = [moment], early[0], None
            else:
                waiting.append(moment)
    table = pd.DataFrame(events, columns=["id", "outcome"], dtype="str")
    table = table.assign(
        serial=table.index, time=pd.to_datetime(table.index.astype(int), unit="ms", utc=True)
    )
    is_prediction = table["outcome"] == "predicted"
    joined = join_outcomes(
        table[is_prediction].drop(columns="outcome"), table[~is_prediction].drop(columns="serial")
    )
    assert dict(zip(joined["serial"], joined["outcome"], strict=True)) == {
        moment: outcome for moment, outcome in expected.items() if outcome
    }


def test_outcomes_come_early_twice_and_corrected(http, stack, mlflow_client, logged, name):
    rows = with_ids(customers(200, 1))
    assert stack.store.redis.take_turn(f"performance:{name}", 600)  # so that the worker waits
    early = send_outcomes(http, logged, rows[150:])
    assert (early["rows"], early["matched"]) == (50, 0)
    assert "not in the log" in early["warnings"][0]
    assert ok(http.get(f"{logged}/performance"))["rows"] == 0
    answer = predict(http, name, *records(rows.drop(columns="left")))
    send_outcomes(http, logged, rows[:100].assign(left="yes"))
    for _ in range(2):
        assert send_outcomes(http, logged, rows[:150][::-1])["matched"] == 150

    found = ok(http.get(f"{logged}/performance"))
    assert found["rows"] == sum(one["rows"] for one in found["periods"]) == 200
    assert found["metrics"]["accuracy"] == pytest.approx((classes(answer) == rows["left"]).mean())
    assert found["metrics"]["log_loss"] == pytest.approx(log_loss(rows["left"], shares(answer)))
    assert ok(http.get(f"{logged}/predictions/c3"))["outcome"] == rows["left"][3]
    assert ok(http.get(f"{logged}/performance", params={"until": "1h"}))["rows"] == 0

    run_id = ok(http.get(f"{logged}/versions/1"))["run_id"]
    publish_performance(stack.store, name)
    metrics = mlflow_client.get_run(run_id).data.metrics
    assert metrics["live/accuracy"] == pytest.approx(found["periods"][-1]["metrics"]["accuracy"])
    assert metrics["accuracy"] == found["training_metrics"]["accuracy"]

    odd = ok(
        http.post(
            f"{logged}/outcomes",
            json={"rows": [{"id": "c0", "outcome": None}, {"id": "c1", "outcome": "?!"}]},
        )
    )
    assert "'?!'" in odd["warnings"][0]
    assert ok(http.get(f"{logged}/performance"))["rows"] == 198
    with stack.store.redis.connect() as redis:
        redis.delete(f"bnserve:turn:performance:{name}")
    wait_until(lambda: mlflow_client.get_run(run_id).data.metrics["live/rows"] <= 198)  # by the worker


def test_a_bad_table_of_outcomes_stores_nothing(http, logged, name):
    predict(http, name, {"customer": "ann", "fee": 50})
    refused(http.post(f"{logged}/outcomes", content="customer,left\nann,yes\n,no\n"), 422, "Row 2", "id")
    refused(http.post(f"{logged}/outcomes", content="who,left\nann,yes\n"), 422, "'customer'", "'who'")
    refused(http.post(f"{logged}/outcomes", content="customer,gone\nann,yes\n"), 422, "'left'", "'outcome'")
    refused(http.post("/v1/datasets", json={"log": name}), 422, "has an outcome")
    refused(http.post("/v1/datasets", json={"log": name, "rows": [{}]}), 422, "'log'", "'rows'")


def test_the_dataset_has_a_row_for_each_outcome_however_it_was_sent(http, stack, logged, name):
    predict(http, name, {"customer": 1, "fee": 10}, {"customer": 3, "fee": 30})
    predict(http, name, {"customer": 1, "fee": 11, "plan": "plus"})
    file = {"params": {"decimal": ",", "missing_values": "-"}, "content": "customer;fee;plan\n2;1.200,5;-\n"}
    ok(http.post(f"{logged}/predict", **file))
    ok(http.post(f"{logged}/outcomes", content="customer,left\n1,YES\n2,no\n"))
    dataset = ok(http.post("/v1/datasets", json={"log": name}), 201)
    with stack.store.datasets.open(dataset["id"]) as source:
        assert list(map(json.loads, source.path.read_text().splitlines())) == [
            {"customer": 1, "fee": 11, "plan": "plus", "left": "yes"},
            {"customer": "2", "fee": 1200.5, "plan": None, "left": "no"},
        ]


def test_replay_says_how_often_a_challenger_disagrees_and_who_was_right(http, name):
    path, rows = f"/v1/models/{name}", with_ids(customers(600, 1))
    train_on(http, name, customers(300, 0).drop(columns="tenure"))
    ok(http.put(f"{path}/logging", json={"enabled": True, "id_column": "customer"}))
    assert "no predictions" in ended(http, http.post(f"{path}/replay"))["error"]
    inputs = records(rows.drop(columns="left"))
    served = classes(predict(http, name, *inputs))
    predict(http, name, {"fee": 50, "tenure": "long"})  # the champion never reads it
    send_outcomes(http, path, rows[:200])
    train_on(
        http,
        name,
        customers(0, 0),
        rows=None,
        dataset=ok(http.post("/v1/datasets", json={"log": name}), 201)["id"],
    )
    send_outcomes(http, path, rows[200:500])

    job = succeeded(http, http.post(f"{path}:2/replay"))
    replay, replayed = job["replay"], classes(predict(http, f"{name}:2", *inputs))
    assert (job["version"], replay["rows"], replay["unanswered"], replay["trained_on"]) == (2, 600, 1, 200)
    assert (
        replay["disagreements"] == (served != replayed).sum() == sum(one["rows"] for one in replay["changes"])
    )
    right, served_right = ((own == rows["left"])[200:500] for own in (replayed, served))
    judged = replay["outcomes"]
    assert (judged["rows"], judged["only_replayed_right"]) == (300, (right & ~served_right).sum())
    assert (judged["accuracy"], judged["served_accuracy"]) == pytest.approx(
        (right.mean(), served_right.mean())
    )
    assert judged["interval"][0] < judged["difference"] < judged["interval"][1]
    assert "'long'" in job["warnings"][0]
    assert len(ok(http.get(f"{path}/versions"))["items"]) == 2


def test_a_replay_keeps_the_costs_and_actions_of_each_request(http, logged, name):
    costs = {"yes": {"no": 5, "call": 0.3}, "no": {"call": 0.3}}
    served = classes(predict(http, name, *records(customers(50, 1)), costs=costs))
    assert "call" in served
    replay = succeeded(http, http.post(f"{logged}/replay"))["replay"]
    assert (replay["rows"], replay["disagreements"], replay["outcomes"]) == (50, 0, None)
