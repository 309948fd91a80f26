"""A real local Spark scores tables through `mlflow.pyfunc.spark_udf`. It needs Java and pyspark."""

import shutil
import sys
from importlib.util import find_spec

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

from bnserve import learn_network
from bnserve_store.flavor import model_files
from tests.engine.tables import stays
from tests.skipping import unavailable

if not (find_spec("pyspark") and shutil.which("java")):
    unavailable("This needs Java, and `.venv/bin/uv pip install pyspark`.")

from pyspark.sql import SparkSession
from pyspark.sql.functions import struct

TRAINING = stays(1000, 0)
CLASSES = {
    "text": np.where(TRAINING["days"] > 7, "long", "short"),
    "integer": (TRAINING["days"] // 5).clip(upper=2).astype(int),
    "flag": TRAINING["days"] > 7,
}


@pytest.fixture(scope="module")
def spark():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
        # The first batch of the table below then has no age at all, and its last has a single row.
        with builder.config("spark.sql.execution.arrow.maxRecordsPerBatch", 20).getOrCreate() as session:
            yield session


@pytest.fixture(scope="module")
def rows():
    """With gaps in a column of integers, and in one of text."""
    table = stays(101, 1).drop(columns="days").astype(object)
    table.loc[(table.index < 20) | (table.index % 7 == 0), "age"] = None
    table.loc[table.index % 5 == 0, "ward"] = None
    return table


@pytest.fixture(scope="module")
def table(spark, rows):
    return spark.createDataFrame(list(rows.itertuples()), "id long, age int, ward string").coalesce(1)


def saved(net, folder):
    for name, content in model_files(net.model, "run", "model").items():
        (folder / name).write_bytes(content)
    return str(folder)


def scored(table, udf):
    answers = table.withColumn("answer", udf(struct(*table.columns))).select("id", "answer.*")
    return pd.DataFrame([row.asDict() for row in answers.collect()]).set_index("id").sort_index()


@pytest.mark.parametrize("kind", CLASSES)
def test_a_class_keeps_its_type_and_its_posteriors(spark, table, rows, tmp_path, kind):
    net = learn_network(TRAINING.assign(days=CLASSES[kind]), "ensemble", target="days")
    found, wanted = scored(table, mlflow.pyfunc.spark_udf(spark, saved(net, tmp_path))), net.predict(rows)
    assert list(map(repr, found.pop("class").tolist())) == [
        repr(net.model.labels[at]) for at in wanted.choices
    ]
    assert found.to_numpy() == pytest.approx(wanted.posteriors)


def test_a_number_has_its_mean_quantiles_and_chances(spark, table, rows, tmp_path):
    net = learn_network(TRAINING, "ensemble", target="days")
    uri, asked = saved(net, tmp_path), {"quantiles": [0.9], "above": [7]}
    usual = mlflow.pyfunc.spark_udf(spark, uri)
    chosen = mlflow.pyfunc.spark_udf(
        spark, uri, "mean double, `quantile_0.9` double, above_7 double", params=asked
    )
    for udf, wanted in ((usual, net.predict(rows)), (chosen, net.predict(rows, **asked))):
        pd.testing.assert_frame_equal(
            scored(table, udf).reset_index(drop=True), pd.DataFrame(wanted.amounts.columns())
        )
    with pytest.raises(Exception, match="as one `struct`"):
        table.select(usual("age", "ward")).collect()
