"""What a user waits for when asking more than a class, or watching a model: over HTTP, and by the command.

The tables are those of `shapes`, and BNSERVE_BENCHMARK_SHAPES picks among them. Effects and sensitivities are
asked of a network with given arcs, and all else of an ensemble. What changes the store is timed once.
"""

import json
import tempfile
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np

from benchmarks.data import data_path
from benchmarks.launched import command, up
from benchmarks.shapes import CHOSEN, SHAPES, least_time, made_up
from benchmarks.timing import Row, timed

_MOST_ROWS = 100_000
_MOST_ROWS_WITH_GAPS = 10_000
_CSV = {"Content-Type": "text/csv", "Accept": "text/csv"}


class Work(NamedTuple):
    """`path` follows /v1/models/, and `line` is the same work as a command."""

    name: str
    method: str
    path: str
    content: dict
    line: tuple = ()
    once: bool = False


def run() -> list[Row]:
    rows = []
    with tempfile.TemporaryDirectory() as folder, up(Path(folder, "home")) as servers:
        for name in CHOSEN:
            save_tables(name, Path(folder))
            train(servers.http, name, Path(folder))
            for work in works(name, Path(folder)):
                rows += timings(servers.http, name, work)
        diagram = data_path("decisions", "oil-wildcatter.xml").read_bytes()
        finished(servers.http, servers.http.post("/v1/models/oil/import", content=diagram))
        decide = Work("`decide`", "POST", "oil/decide", {"json": {}}, ("decide", "oil"))
        return [*rows, *timings(servers.http, "the oil wildcatter", decide)]


def save_tables(name: str, folder: Path) -> None:
    rows, features, classes = SHAPES[name]
    table = made_up(min(rows, _MOST_ROWS), features, classes)
    table.to_csv(folder / f"{name}.csv", index=False)
    table.rename_axis("id").to_csv(folder / f"{name}-new.csv")
    table[["y"]].rename_axis("id").to_csv(folder / f"{name}-outcomes.csv")
    some = table[:_MOST_ROWS_WITH_GAPS].drop(columns="y")
    some.mask(np.random.default_rng(0).random(some.shape) < 0.1).to_csv(
        folder / f"{name}-gaps.csv", index=False
    )


def train(http: httpx.Client, name: str, folder: Path) -> None:
    features = [f"x{at}" for at in range(SHAPES[name][1])]
    arcs = [*(("y", feature) for feature in features), *pairwise(features)]
    expert = {"name": f"{name}-net", "learner": "expert", "options": json.dumps({"arcs": arcs})}
    for fields in ({"name": name, "learner": "ensemble"}, expert):
        form, file = {"target": "y", "evaluation": '{"folds": 2}', **fields}, folder / f"{name}.csv"
        finished(http, http.post("/v1/train", data=form, files={"file": file.read_bytes()}))


def works(name: str, folder: Path) -> Iterator[Work]:
    new, gaps, outcomes = (folder / f"{name}-{kind}.csv" for kind in ("new", "gaps", "outcomes"))
    net, output = f"{name}-net", ("-o", folder / "answer.csv")

    def file(path: Path) -> dict:
        return {"content": path.read_bytes(), "headers": _CSV}

    predict, line = f"{name}/predict", ("predict", name, new, *output)
    yield Work("Predict a file", "POST", predict, file(new), line)
    yield Work("With intervals", "POST", f"{predict}?interval=0.9", file(new), (*line, "--interval", 0.9))
    yield Work("With three reasons", "POST", f"{predict}?reasons=3", file(new), (*line, "--reasons", 3))
    yield Work("`impute`, 10% gaps", "POST", f"{name}/impute", file(gaps), ("impute", name, gaps, *output))
    evidence, effect = {"evidence": {"x2": "dune"}}, {"treatment": "y", "outcome": "x0"}
    yield Work("`query`", "POST", f"{net}/query", {"json": evidence}, ("query", net, "x2=dune"))
    yield Work("`effect`", "POST", f"{net}/effect", {"json": effect}, ("effect", net, "y", "x0"))
    asked, line = (
        {"json": {"target": "y", "state": "c0", **evidence}},
        ("sensitivity", net, "y", "c0", "x2=dune"),
    )
    yield Work("`sensitivity`", "POST", f"{net}/sensitivity", asked, line)
    yield Work("The training report", "GET", f"{name}/training", {})
    yield Work("`evaluate`", "POST", f"{name}/evaluate", file(new), ("evaluate", name, new))
    yield Work("Drift of a file", "POST", f"{name}/drift", file(new), ("drift", name, new))
    yield Work("Drift of traffic", "GET", f"{name}/drift", {}, ("drift", name))
    logging = {"json": {"enabled": True, "id_column": "id"}}
    yield Work("Switch the log on", "PUT", f"{name}/logging", logging, once=True)
    yield Work("Predict a file, logged", "POST", predict, file(new), once=True)
    yield Work("Find a logged row, at first", "GET", f"{name}/predictions/7", {}, once=True)
    yield Work("The same, later", "GET", f"{name}/predictions/7", {}, ("log", name, 7))
    yield Work("A page of the log", "GET", f"{name}/predictions", {})
    yield Work("The log as CSV", "GET", f"{name}/predictions", {"headers": _CSV}, ("log", name, *output))
    yield Work("Add outcomes", "POST", f"{name}/outcomes", file(outcomes), once=True)
    yield Work("`performance`", "GET", f"{name}/performance", {}, ("performance", name))
    yield Work("`replay`", "POST", f"{name}/replay", {}, ("replay", name), once=True)


def timings(http: httpx.Client, name: str, work: Work) -> Iterator[Row]:
    request = http.build_request(work.method, f"/v1/models/{work.path}", **work.content)

    def ask() -> None:
        finished(http, http.send(request))

    yield Row(f"{work.name}: {name}, HTTP", timed(ask)[0] if work.once else least_time(ask))
    if work.line:
        yield Row(f"{work.name}: {name}, command", least_time(lambda: command(http.base_url, *work.line), 2))


def finished(http: httpx.Client, answer: httpx.Response) -> None:
    """If the answer is a job, waits for it to succeed."""
    if answer.raise_for_status().status_code == 202:
        while (job := http.get(answer.headers["Location"]).json())["status"] in ("queued", "running"):
            time.sleep(0.02)
        if job["status"] != "succeeded":
            raise RuntimeError(job["error"])
