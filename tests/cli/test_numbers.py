"""A numeric target through the service: every wire format, its questions, and watching it."""

import io
import json
import re
import uuid

import numpy as np
import pandas as pd
import pytest

from bnserve import read_network
from bnserve_cli import ApiError, Client
from tests.cli.test_commands import has_line
from tests.engine.tables import stays
from tests.service.calls import PARQUET, near, ok, predict, refused
from tests.stack import wait_until

ROWS = [{"age": 80, "ward": "acute"}, {"age": None, "ward": "day"}]
ASKED = {"quantiles": [0.9, 0.1], "above": [7]}


@pytest.fixture(scope="module")
def stay(api):
    with Client(api.url) as client:
        name = f"stay-{uuid.uuid4().hex[:8]}"
        return client.train(stays(800, 0), name=name, target="days", learner="tan")["model"]


@pytest.fixture
def net(client, stay, folder):
    client.export(stay, folder / "stay.json")
    return read_network(folder / "stay.json")


def test_every_format_gives_the_numbers_of_the_library(http, client, run, stay, net, folder):
    found, path = net.predict(ROWS, **ASKED), f"/v1/models/{stay}"
    wanted = {name: column.tolist() for name, column in found.amounts.columns().items()}
    assert predict(http, stay, *ROWS, **ASKED)["predictions"] == [
        {"mean": mean, "quantiles": {"0.9": high, "0.1": low}, "above": {"7": chance}}
        for mean, high, low, chance in zip(*wanted.values(), strict=True)
    ]
    pd.DataFrame(ROWS).to_csv(folder / "rows.csv", index=False)
    written = run("predict", stay, "rows.csv", "--quantiles", "0.9,0.1", "--above", 7).stdout
    parquet = http.post(f"{path}/predict", json={"rows": ROWS, **ASKED}, headers={"Accept": PARQUET})
    matrix = {"inputs": [list(row.values()) for row in ROWS], "params": ASKED}
    tensors = [{"name": name, "shape": [2], "data": [row[name] for row in ROWS]} for name in ROWS[0]]
    parameters = {name: json.dumps(value) for name, value in ASKED.items()}
    request = {"inputs": tensors, "parameters": parameters, "outputs": [{"name": name} for name in wanted]}
    outputs = ok(http.post(f"/v2/models/{stay}/infer", json=request))["outputs"]
    for table in (
        client.predict(stay, pd.DataFrame(ROWS), **ASKED),
        pd.read_csv(io.StringIO(written)),
        pd.read_parquet(io.BytesIO(parquet.content)),
        pd.DataFrame(ok(http.post(f"{path}/invocations", json=matrix))["predictions"]),
        pd.DataFrame({output["name"]: output["data"] for output in outputs}),
    ):
        assert table.to_dict("list") == wanted
    usual = ["mean", "quantile_0.05", "quantile_0.5", "quantile_0.95"]
    assert [one["name"] for one in ok(http.get(f"/v2/models/{stay}"))["outputs"]] == usual
    assert list(client.predict(stay, ROWS)) == usual
    assert (client.model(stay)["numeric_target"], client.model(stay)["classes"]) == (True, [])


def test_a_number_has_reasons_and_carries_columns(http, client, stay, net):
    (wanted,) = net.predict(ROWS[:1], reasons=1).reasons[0]
    first, _ = predict(http, stay, *ROWS, reasons=1, rarity=True, keep=["ward"])["predictions"]
    assert (first["reasons"], first["keep"]) == ([wanted._asdict()], {"ward": "acute"})
    frame = client.predict(stay, ROWS, reasons=1, rarity=True, keep=["ward"])
    assert frame.loc[0, ["ward", "reason_1", "rarity"]].tolist() == ["acute", wanted.feature, first["rarity"]]


def test_options_that_do_not_fit_are_refused(http, run, stay, paint):
    def asking(ref, **fields):
        return http.post(f"/v1/models/{ref}/predict", json={"rows": [{}], **fields})

    refused(asking(stay, quantiles=[95]), 422, "from 0 to 1", "95")
    most = np.linspace(0, 1, 1000).tolist()
    assert len(ok(asking(stay, quantiles=most))["predictions"][0]["quantiles"]) == 1000
    refused(asking(stay, quantiles=[*most, 0.5]), 413, "1,001", "1,000")
    refused(asking(stay, above="long"), 422, "`above`", "'long'")
    refused(asking(stay, interval=0.9), 422, "is a number", "`quantiles`")
    refused(asking(paint, quantiles=[0.5]), 422, "numeric target")
    assert "commas" in run("query", stay, "--quantiles", "half", status=2).output


def test_questions_are_answered_in_days(http, client, run, stay, net):
    row, mean = ROWS[0], net.predict(ROWS).mean[0]
    answer = client.query(stay, row, above=[7])
    assert (answer["means"]["days"], list(answer["above"]["days"])) == (near(mean), ["7"])
    assert client.explain(stay, row)["mean"] == client.next_test(stay, row)["mean"] == near(mean)
    assert has_line(run("query", stay, "age=80", "ward=acute"), "days", f"{mean:.4f}")
    assert has_line(run("explain", stay, "age=80", "ward=acute"), "this", "row", f"{mean:.4f}")
    best = net.next_test({}).tests[0]
    assert has_line(run("next-test", stay), best.feature, f"{best.reduction:.4f}")
    drawn = net.sample(5, numbers=True)
    assert client.sample(stay, 5, numbers=True)["days"].tolist() == drawn["days"].tolist()
    assert json.loads(run("sample", stay, "-n", 5, "--numbers", "--json").stdout)["rows"] == drawn.to_dict(
        "records"
    )


def test_the_default_models_bins_are_shown_a_few_at_a_time(client, run, name):
    table = stays(600, 0)
    client.train(table, name=name, target="days", evaluation={"folds": 0})
    assert len(client.query(name)["posteriors"]["days"]) > 200
    shown = run("query", name, "--joint", "ward", "--joint", "days").stdout
    joint = re.findall(r"^acute +\((\S+), (\S+)[])] +(\S+)$", shown, re.MULTILINE)
    assert 5 < len(joint) <= 10
    for low, high, share in (map(float, row) for row in joint):
        seen = table["days"].between(low, high, "right") & (table["ward"] == "acute")
        assert share == pytest.approx(seen.mean(), abs=0.025)
    assert len(run("next-test", name, "-t", "days", "-t", "ward").stdout.splitlines()) < 30


def test_a_number_is_logged_scored_and_replayed(http, client, run, name):
    client.train(stays(400, 0).drop(columns="age"), name=name, target="days", learner="naive_bayes")
    client.set_logging(name, id_column="id")
    rows = stays(300, 1).rename_axis("id").reset_index()
    inputs, truth = rows.drop(columns="days").to_dict("records"), rows["days"]
    served = pd.DataFrame(predict(http, name, *inputs, above=[7])["predictions"])
    logged = client.prediction(name, 0)
    assert {key: logged[key] for key in served} == served.loc[0].to_dict()
    assert has_line(run("log", name, 0), "mean", "5%", "50%", "95%", "P(>", "7)")

    with pytest.raises(ApiError, match="row 2: 'long' is not a number"):
        client.add_outcomes(name, [{"id": 0, "days": 3}, {"id": 1, "days": "long"}])
    client.add_outcomes(
        name, io.BytesIO(rows[["id", "days"]].to_csv(sep=";", decimal=",", index=False).encode() + b";\n")
    )
    table = client.predictions(name)
    assert table["mean"].tolist() == served["mean"].tolist()
    assert table["outcome"].astype(float).tolist() == truth.tolist()
    metrics = client.performance(name)["metrics"]
    assert metrics["mae"] == near(np.abs(served["mean"] - truth).mean())
    assert metrics["cover"] == near(truth.between(table["quantile_0.05"], table["quantile_0.95"]).mean())
    drift = wait_until(lambda: (found := client.drift(name))["rows"] and found)
    assert drift["expected_error"] == pytest.approx(metrics["mae"], rel=0.2)
    assert wait_until(lambda: f'bnserve_expected_error{{model="{name}"' in http.get("/metrics").text)
    assert client.dataset_from_log(name)["rows"] == 300

    client.train(stays(800, 2), name=name, target="days", learner="tan", promote="never")
    replay = client.replay(f"{name}:2")["replay"]
    replayed = pd.DataFrame(predict(http, f"{name}:2", *inputs)["predictions"])["mean"]
    assert replay["mean_change"] == near(np.abs(replayed - served["mean"]).mean())
    assert replay["outcomes"]["served_metrics"] == near(metrics)
    assert "is better" in replay["verdict"]
    assert has_line(run("replay", f"{name}:2"), "on", "300", "outcomes", "pinball_loss")


def test_the_effect_on_a_number_is_shown_by_its_means(client, run, name):
    arcs = {"arcs": [["ward", "days"]]}
    table = stays(500, 0).drop(columns="age")
    client.train(table, name=name, target="days", learner="expert", options=arcs)
    effect = client.effect(name, "ward", "days", baseline="day", quantiles=[0.5])
    seen = table.groupby("ward")["days"].mean()
    assert effect["mean_differences"]["acute"] == pytest.approx(seen["acute"] - seen["day"], rel=0.1)
    shown = run("effect", name, "ward", "days", "--quantiles", 0.5)
    assert has_line(
        shown, "acute", f"{effect['means']['acute']:.4f}", f"{effect['quantiles']['acute']['0.5']:.4f}"
    )


def test_a_log_may_hold_classes_and_numbers(http, client, name):
    table = stays(300, 0)
    client.train(table.assign(days=table["days"] > 7), name=name, target="days", learner="naive_bayes")
    client.set_logging(name, id_column="id")
    predict(http, name, {"id": "a", "age": 80})
    client.add_outcomes(name, [{"id": "b", "days": "long"}, {"id": "c", "days": 6}])
    client.train(table, name=name, target="days", learner="naive_bayes", promote="never")
    predict(http, f"{name}:2", {"id": "b", "age": 80}, {"id": "c", "age": 30})
    log = client.predictions(name)
    assert (log["class"].notna().tolist(), log["mean"].notna().tolist()) == (
        [True, False, False],
        [False, True, True],
    )
    assert client.performance(f"{name}:2")["rows"] == 1
    with pytest.warns(UserWarning, match="cannot be compared"):
        replay = client.replay(f"{name}:2")["replay"]
    assert (replay["rows"], replay["unanswered"], replay["mean_change"], replay["outcomes"]["rows"]) == (
        2,
        1,
        0,
        1,
    )
