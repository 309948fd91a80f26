"""What one user waits for over HTTP: questions, public networks, and a cold model."""

import time
import uuid
from pathlib import Path

from benchmarks import wrk
from benchmarks.data import data_path
from benchmarks.served import Served, coded_table, in_words, served, train
from benchmarks.timing import Row, best_time
from benchmarks.wrk import Post, load
from bnserve_store.actions.import_version import import_version

NETWORKS = ("alarm", "munin")


def run() -> list[Row]:
    wrk.check_installed()
    files = [data_path("networks", f"{name}.bif") for name in NETWORKS]
    codes, classes = coded_table()
    with served() as service:
        train(service, "tan", in_words(codes), classes)
        row = in_words(codes).iloc[0].to_dict()
        rows = [
            *questions(service, "tan", "TAN, 20 features", row),
            cold_answer(service, "tan", "TAN", "predict"),
        ]
        for file in files:
            rows += network_rows(service, file)
        return rows


def questions(service: Served, model: str, label: str, row: dict[str, str]) -> list[Row]:
    some = dict(list(row.items())[::5])
    bodies = {"query": {"evidence": some}, "most-probable": {"evidence": some}, "sample": {"rows": 1000}}
    if service.client.model(model)["target"] is not None:
        bodies |= {"explain": {"row": row}, "next-test": {"row": some}}
    return [
        Row(
            f"`{question}`{', 1,000 rows' * (question == 'sample')}: {label}",
            latency(service, f"/v1/models/{model}/{question}", body),
        )
        for question, body in bodies.items()
    ]


def latency(service: Served, path: str, body: object) -> float:
    """A quick answer is timed by wrk, as a client in Python would take longer than the server."""
    seconds = best_time(lambda: service.http.post(path, json=body).raise_for_status(), 3)
    return seconds if seconds > 0.05 else load(Post(service.api.url + path, body), 1).median


def network_rows(service: Served, file: Path) -> list[Row]:
    client, name = service.client, file.stem
    client.import_network(name, file)
    export = f"/v1/models/{name}/export?format=xdsl"
    return [
        Row(f"Import {file.name}", best_time(lambda: client.import_network(uuid.uuid4().hex, file), 3)),
        Row(f"Export {name} as XDSL", best_time(lambda: service.http.get(export).raise_for_status(), 3)),
        cold_answer(service, name, name, "query"),
        *questions(service, name, name, client.sample(name, 1).iloc[0].to_dict()),
    ]


def cold_answer(service: Served, model: str, label: str, question: str) -> Row:
    """Each try asks a new copy of the model, which the API process has never loaded."""
    original, times = service.stack.store.cache.get(model).net.model, []
    for _ in range(3):
        copy = import_version(service.stack.store, uuid.uuid4().hex, original).model
        started = time.perf_counter()
        body = {"rows": [{}]} if question == "predict" else {}
        service.http.post(f"/v1/models/{copy}/{question}", json=body).raise_for_status()
        times.append(time.perf_counter() - started)
    return Row(f"A cold model's first `{question}`: {label}", min(times))
