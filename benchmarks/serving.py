"""Predictions over HTTP: TAN on 20 features, beside MLServer with CategoricalNB. Each server has one core.

MLServer gets a matrix of integer codes, the fastest input that it has, unless the row says otherwise. It
gives only posteriors; bnserve gives the class too. Bodies that only `mlflow models serve` takes are timed
beside that as well, and the default model beside TAN.
"""

import io
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks import wrk
from benchmarks.mlflow_peer import mlflow_serve
from benchmarks.mlserver_peer import mlserver
from benchmarks.served import coded_table, in_words, served, train
from benchmarks.timing import Row
from benchmarks.wrk import Load, Post, best_loads

ARROW = "application/vnd.apache.arrow.stream"
CONNECTIONS = 16
PEER = "MLServer"
POSTERIORS = {"outputs": [{"name": "predict_proba"}]}
ONE_ROW_TARGETS = {"JSON objects": 5, "CSV in and out": 1, "Arrow in and out": 1}
MANY_ROWS_TARGETS = {"JSON objects": 1, "the same matrix": 2, "CSV in and out": 1, "Arrow in and out": 3}


@dataclass(frozen=True)
class Target:
    """A server, and its one process that answers."""

    url: str
    pid: int

    def post(self, path: str, body: object, headers: dict[str, str] | None = None) -> Post:
        return Post(self.url + path, body, headers or {}, self.pid)


def run() -> list[Row]:
    wrk.check_installed()
    codes, classes = coded_table()
    with served() as service:
        train(service, "codes", codes, classes)
        train(service, "words", in_words(codes), classes)
        train(service, "default", in_words(codes), classes, "auto")
        api = Target(service.api.url, *service.api.children())
        with mlserver(codes, classes) as server:
            peer = Target(server.url, server.process.pid)
            rows = [*one_row(api, peer, codes[:1]), *many_rows(api, peer, codes[:1000])]
        rows += default_model(api, codes[:1])
        with mlflow_serve(codes, classes) as server:
            for size in (1, 1000):
                rows += mlflow_bodies(api.url, server.url, codes[:size])
    return rows


def one_row(ours: Target, theirs: Target, codes: pd.DataFrame) -> list[Row]:
    peer, posts = peer_matrix(theirs, codes), forms(ours, codes)
    peers, *loads = best_loads([peer, *posts.values()], CONNECTIONS)
    peer_alone, alone = best_loads([peer, posts["JSON objects"]], 1)
    rows = [
        Row("Median latency of one row, one connection", alone.median, "s", PEER, peer_alone.median, 2),
        Row("99th percentile, 16 connections", loads[0].slowest_percent, "s", PEER, peers.slowest_percent),
    ]
    for form, load in zip(posts, loads, strict=True):
        rows += rate_and_cpu(f"One row a request, {form}", load, peers, ONE_ROW_TARGETS.get(form))
    return rows


def many_rows(ours: Target, theirs: Target, codes: pd.DataFrame) -> list[Row]:
    posts, text = forms(ours, codes), text_tensors(in_words(codes))
    peer_text = theirs.post("/v2/models/words/infer", {**text, **POSTERIORS})
    own_text = ours.post("/v2/models/words/infer", text)
    peers, peers_text, owns_text, *loads = best_loads(
        [peer_matrix(theirs, codes), peer_text, own_text, *posts.values()], CONNECTIONS
    )
    rows = rate_and_cpu("1,000 rows a request, the same named text columns", owns_text, peers_text, 2)
    for form, load in zip(posts, loads, strict=True):
        rows += rate_and_cpu(f"1,000 rows a request, {form}", load, peers, MANY_ROWS_TARGETS.get(form))
    return rows


def default_model(server: Target, codes: pd.DataFrame) -> list[Row]:
    rows, tan, default = [], forms(server, codes), forms(server, codes, "default")
    for form in ("JSON objects", "JSON objects with 30% gaps"):
        loads = best_loads([default[form], tan[form]], CONNECTIONS)
        rows += rate_and_cpu(f"One row a request, the default model, {form}", *loads, 0.7, "TAN")
    return rows


def mlflow_bodies(ours: str, theirs: str, codes: pd.DataFrame) -> list[Row]:
    bodies = {
        "`dataframe_split`": ({"dataframe_split": codes.to_dict("split", index=False)}, {}),
        "`dataframe_records`": ({"dataframe_records": codes.to_dict("records")}, {}),
        "CSV in, JSON out": (codes.to_csv(index=False).encode(), {"Content-Type": "text/csv"}),
    }
    rows, size = [], "One row" if len(codes) == 1 else f"{len(codes):,} rows"
    for form, content in bodies.items():
        posts = [Post(f"{base}/invocations", *content) for base in (f"{ours}/v1/models/codes", theirs)]
        work = f"{size} a request to `/invocations`, {form}"
        rows.append(rate_row(work, *best_loads(posts, CONNECTIONS), 2, "`mlflow models serve`"))
    return rows


def forms(server: Target, codes: pd.DataFrame, model: str = "words") -> dict[str, Post]:
    words, predict = in_words(codes), f"/v1/models/{model}/predict"
    holed = words.astype(object).where(np.random.default_rng(1).random(words.shape) > 0.3, None)
    split = {"dataframe_split": words.to_dict("split", index=False)}
    return {
        "JSON objects": server.post(predict, {"rows": words.to_dict("records")}),
        "JSON objects with 30% gaps": server.post(predict, {"rows": holed.to_dict("records")}),
        "the same matrix": server.post("/v2/models/codes/infer", matrix(codes)),
        "MLflow's protocol": server.post(f"/v1/models/{model}/invocations", split),
        "CSV in and out": server.post(predict, words.to_csv(index=False).encode(), both_ways("text/csv")),
        "Arrow in and out": server.post(predict, arrow_stream(words), both_ways(ARROW)),
    }


def peer_matrix(server: Target, codes: pd.DataFrame) -> Post:
    return server.post("/v2/models/codes/infer", {**matrix(codes), **POSTERIORS})


def matrix(codes: pd.DataFrame) -> dict[str, object]:
    data = codes.to_numpy().ravel().tolist()
    return {"inputs": [{"name": "codes", "shape": codes.shape, "datatype": "INT64", "data": data}]}


def text_tensors(words: pd.DataFrame) -> dict[str, object]:
    text = {"shape": [len(words), 1], "datatype": "BYTES", "parameters": {"content_type": "str"}}
    inputs = [{"name": name, "data": cells.tolist(), **text} for name, cells in words.items()]
    return {"parameters": {"content_type": "pd"}, "inputs": inputs}


def arrow_stream(frame: pd.DataFrame) -> bytes:
    table, sink = pa.table(dict(frame.astype("category").items())), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def both_ways(media_type: str) -> dict[str, str]:
    return {"Content-Type": media_type, "Accept": media_type}


def rate_row(work: str, ours: Load, theirs: Load, target: float | None = None, peer: str = PEER) -> Row:
    return Row(work, ours.rate, "a second", peer, theirs.rate, target, higher_is_better=True)


def rate_and_cpu(work: str, ours: Load, theirs: Load, target: float | None, peer: str = PEER) -> list[Row]:
    return [rate_row(work, ours, theirs, target, peer), Row("Its CPU time", ours.cpu, "s", peer, theirs.cpu)]
