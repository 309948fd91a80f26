import io
import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from bnserve import BayesNetClassifier
from bnserve.errors import BnserveError, BnserveWarning
from bnserve_cli import ApiError
from tests.examples import ADD_ONE, LAMP_BIF, RED_ROW, RED_ROW_YES, paint_rows
from tests.service.calls import near

PAINT = pd.DataFrame(paint_rows())


def test_a_frame_trains_and_keeps_its_labels_and_categories(client, name):
    frame = PAINT.assign(y=(PAINT["y"] == "yes").astype(int), size=PAINT["size"].astype("category"))
    job = client.train(frame, name=name, target="y", learner="naive_bayes", options={"smoothing": 1})
    found = client.predict(name, [RED_ROW])
    assert (found["class"].tolist(), found["posterior_1"][0]) == ([1], near(RED_ROW_YES))
    assert client.jobs(model=name)["id"].tolist() == [job["id"]]
    assert client.models().set_index("name").loc[name, "accuracy"] == job["metrics"]["accuracy"]
    assert client.training(name)["options"]["smoothing"] == 1
    client.delete_job(job["id"])
    assert client.jobs(model=name).columns.tolist() == ["id", "model", "status"]


def test_pandas_own_types_give_the_model_that_python_gives(client, name):
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    steps = (y + rng.integers(3, size=(6, len(y)))).clip(0, 3)
    frame = pd.DataFrame(
        {
            "cut": pd.cut(np.where(steps[0] == 1, np.nan, steps[0]), [-0.5, 0.5, 2.5, 3.5]),
            "interval": pd.interval_range(0, 4)[steps[1]],
            "quarter": pd.period_range("2024Q1", periods=4, freq="Q")[steps[2]],
            "month": pd.Categorical(pd.period_range("2024-01", periods=4, freq="M")[steps[3]]),
            "wait": pd.to_timedelta(steps[4], "h"),
            "mixed": pd.Categorical(np.array([1, 2.5, 3, "high"], object)[steps[5]]),
        }
    )
    request = {"learner": "naive_bayes", "options": {"smoothing": 1}}
    expected = BayesNetClassifier(**request).fit(frame, y).predict_proba(frame)[:, 1].tolist()
    client.train(frame.assign(y=y), name=name, target="y", **request)
    assert set(client.model(name)["features"]) == set(frame)
    assert client.predict(name, frame)["posterior_1"].tolist() == near(expected)
    assert client.predict(name, frame.to_dict("records"))["posterior_1"].tolist() == near(expected)


def test_arrow_streams_train_and_are_scored(client, name):
    table = pl.DataFrame(paint_rows())
    client.train(table, name=name, target="y", learner="naive_bayes", options={"smoothing": 1})
    expected = client.predict(name, PAINT)["posterior_yes"].tolist()
    for stream in (table, duckdb.from_arrow(table.to_arrow())):
        assert client.predict(name, stream)["posterior_yes"].tolist() == near(expected)


def test_predictions_line_up_with_the_frame(client, paint):
    frame = pd.DataFrame(
        {"colour": ["red", None, "violet"], "size": [1, "1", np.nan], "zone": "NA"}, list("cab")
    )
    with pytest.warns(BnserveWarning, match="violet"):
        found = client.predict(paint, frame)
    assert found["posterior_yes"].to_dict() == near({"c": RED_ROW_YES, "a": 49 / 55, "b": 21 / 29})
    assert (found.attrs["model"], found.attrs["version"], found.attrs["exact"]) == (paint, 1, True)
    assert client.predict(paint, frame[:0]).columns.tolist() == found.columns.tolist()
    assert client.predict(paint, frame[[]])["posterior_yes"].tolist() == near([7 / 12] * 3)


def test_files_go_in_and_out(client, paint, folder):
    assert client.predict_file(paint, "paint.csv", folder / "out.parquet")["version"] == 1
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), client.predict(paint, PAINT))
    client.predict_file(paint, [RED_ROW], "out.json")
    assert json.loads((folder / "out.json").read_text())["predictions"][0]["class"] == "yes"
    with pytest.raises(BnserveError, match="overwrite"):
        client.predict_file(paint, "paint.csv", "paint.csv")


def test_questions_take_pandas_values(client, paint, lamp):
    assert client.explain(paint, PAINT.iloc[0])["posterior"]["yes"] == near(RED_ROW_YES)
    assert client.query(paint, {"size": np.int64(1), "zone": pd.NA})["posteriors"]["y"]["yes"] == near(
        196 / 241
    )
    assert client.most_probable(lamp, {"Lamp": "on"})["states"]["Fault"] == "no"
    tests = client.next_test(lamp, costs=pd.Series({"Lamp": 100}))["tests"]
    assert {test["feature"]: test["cost"] for test in tests}["Lamp"] == 100
    answers = client.query_table(lamp, pd.DataFrame({"Lamp": ["on", None]}, ["lit", "unknown"]), ["Fault"])
    assert answers["Fault", "yes"].to_dict() == near({"lit": 108 / 209, "unknown": 0.192})
    assert client.table(lamp, "Fault").loc[("high", "old"), "yes"] == near(0.9)
    assert client.layout(lamp, {"Fault": (80, 30), "Lamp": (80, 30)})["nodes"].keys() == {"Fault", "Lamp"}
    drawn = client.sample(lamp, 50, {"Coin": "tails"}, seed=4)
    assert drawn.shape == (50, 5) and set(drawn["Coin"]) == {"tails"}


def test_datasets_versions_and_aliases(client, folder, name):
    dataset = client.upload(PAINT.rename(columns={"zone": name}))["id"]
    assert client.dataset(dataset)["rows"] == 10 and dataset in set(client.datasets()["id"])
    client.wait(client.submit(dataset=dataset, name=name, target="y", **ADD_ONE))
    assert client.evaluate(name, dataset=dataset)["rows"] == 10
    with pytest.warns(BnserveWarning, match="Names"):
        client.export(name, "paint.net")
    client.import_network(name, "paint.net")
    client.import_network(name, io.BytesIO(LAMP_BIF.encode()), target="Fault")
    client.promote(name, 2, "staging")
    assert client.aliases(name) == {"champion": 1, "staging": 2}
    assert client.alias_history(name)["alias"].tolist() == ["staging", "champion"]
    client.delete_alias(name, "staging")
    client.delete_version(name, 2)
    assert client.versions(name)["version"].tolist() == [3, 1]
    assert [one["version"] for one in client.items("models", name, "versions", limit=1)] == [3]
    client.delete_dataset(dataset)
    client.delete_model(name)
    with pytest.raises(ApiError, match=name) as refusal:
        client.model(name)
    assert refusal.value.status == 404


def test_a_name_cannot_change_the_path(client, paint):
    for name in ("..", "", f"{paint}/aliases/champion", f"{paint}?"):
        with pytest.raises(BnserveError):
            client.delete_model(name)
    assert client.aliases(paint) == {"champion": 1}
