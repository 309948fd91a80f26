"""What a user waits for through HTTP and the command line, beside the same work in Python.

The tables are made up, and `bnserve up` serves them on all cores. Each interface starts from the same CSV
file and ends with its answer. BNSERVE_BENCHMARK_SHAPES picks some shapes, as in `tiny,wide`.
"""

import os
import tempfile
import uuid
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from benchmarks.launched import Launched, command, up
from benchmarks.timing import Row, timed
from bnserve import BayesNet, learn_network, read_network, read_table, write_network
from bnserve.learning.learners.table import LEARNERS
from tests.stack import wait_until

# Rows, features and classes.
SHAPES = {"tiny": (80, 5, 3), "wide": (300, 1200, 2), "tall": (250_000, 16, 2), "many-class": (6000, 12, 150)}
CHOSEN = os.environ.get("BNSERVE_BENCHMARK_SHAPES", ",".join(SHAPES)).split(",")

_WORDS = np.array(["amber", "birch", "coral", "dune"])
_MOST_ROWS_WITH_GAPS = 25_000
_SLOW_SECONDS = 1.0


def run() -> list[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        up(Path(folder, "home")) as servers,
        warnings.catch_warnings(action="ignore"),
    ):
        Shape(servers, Path(folder), "tiny").warm_up()
        return [row for name in CHOSEN for row in Shape(servers, Path(folder), name).rows()]


def made_up(rows: int, features: int, classes: int) -> pd.DataFrame:
    """Words and numbers by turns. Each depends on the one before, and the first twelve on the class."""
    rng = np.random.default_rng(rows)
    truth, columns, level = rng.integers(classes, size=rows), {}, np.zeros(rows)
    for at in range(features):
        level = 0.5 * level + rng.normal(size=rows) + rng.normal(size=classes)[truth] * (at < 12)
        columns[f"x{at}"] = level.round(2) if at % 2 else _WORDS[np.digitize(level, (-1, 0, 1))]
    return pd.DataFrame({**columns, "y": [f"c{label}" for label in truth]})


class Shape:
    def __init__(self, servers: Launched, folder: Path, name: str) -> None:
        self.servers, self.folder, self.name = servers, folder, name
        self.table = made_up(*SHAPES[name])
        self.file = self.saved(self.table, "train")
        self.nets: dict[str, tuple[str, BayesNet]] = {}

    def warm_up(self) -> None:
        """Kernels are loaded, and the process that draws reports is started."""
        self.report(self.servers.train(self.file, "warm", "y"))
        learn_network(self.table, "auto", target="y")

    def rows(self) -> Iterator[Row]:
        python = least_time(lambda: read_table(self.file))
        # A file is stored once, so only the first upload counts.
        http, _ = timed(self.request("POST", "/v1/datasets", content=self.file.read_bytes()))
        yield Row(f"Upload and describe: {self.name}, HTTP", http, peer="`read_table`", theirs=python)
        every = [name for name in LEARNERS if name != "expert"]
        for learner in every if self.name == "tiny" else ("tan", "auto"):
            yield from self.training(learner)
        ref = f"{self.name}-ensemble"
        self.report(self.servers.train(self.file, ref, "y", learner="ensemble", evaluation='{"folds": 0}'))
        self.nets["ensemble"] = ref, learn_network(read_table(self.file), "ensemble", target="y", n_jobs=-1)
        for learner in ("tan", "ensemble"):
            yield from self.predictions(learner)
            yield from self.questions(learner)
        yield from self.network_files()

    def training(self, learner: str) -> Iterator[Row]:
        """With the service's default evaluation. A job is timed once, and its report is waited for."""
        ref, work = uuid.uuid4().hex, f"Train `{learner}`: {self.name}"
        python, net = timed(
            lambda: learn_network(read_table(self.file), learner, target="y", evaluation={}, n_jobs=-1)
        )
        seconds, job = timed(lambda: self.servers.train(self.file, ref, "y", learner=learner))
        self.nets[learner] = ref, net
        yield Row(f"{work}, HTTP", seconds, peer="Python", theirs=python)
        yield Row(f"{work}, its report afterwards", timed(lambda: self.report(job))[0])
        if learner == "tan":  # the command adds the same to any learner
            flags = ("--name", f"{ref}-2", "--target", "y", "--learner", learner)
            seconds, _ = timed(lambda: command(self.servers.http.base_url, "train", self.file, *flags))
            yield Row(f"{work}, command", seconds, peer="Python", theirs=python)
            self.report({"model": f"{ref}-2", "version": 1})

    def predictions(self, learner: str) -> Iterator[Row]:
        (ref, net), complete = self.nets[learner], self.table.drop(columns="y")
        some = complete[:_MOST_ROWS_WITH_GAPS]
        holed = some.mask(np.random.default_rng(0).random(some.shape) < 0.3)
        path, output = f"/v1/models/{ref}/predict", self.folder / "scored.csv"
        for kind, table in (("", complete), (" with gaps", holed)):
            row, file = table.iloc[0].dropna().to_dict(), self.saved(table, "new")
            csv = {"Content-Type": "text/csv", "Accept": "text/csv"}
            yield from self.compared(
                f"Predict one row{kind}, `{learner}`",
                lambda row=row: net.predict([row]),
                self.request("POST", path, json={"rows": [row]}),
            )
            yield from self.compared(
                f"Predict a file{kind}, `{learner}`",
                lambda file=file: net.predict(read_table(file)),
                self.request("POST", path, content=file.read_bytes(), headers=csv),
                ("predict", ref, file, "-o", output),
            )

    def questions(self, learner: str) -> Iterator[Row]:
        ref, net = self.nets[learner]
        row = self.table.iloc[0][list(net.model.features)].to_dict()
        some = dict(list(row.items())[::3])
        for name, ask, field, cells in (
            ("query", net.query, "evidence", some),
            ("explain", net.explain, "row", row),
            ("next-test", net.next_test, "row", some),
        ):
            yield from self.compared(
                f"`{name}`, `{learner}`",
                lambda ask=ask, cells=cells: ask(cells),
                self.request("POST", f"/v1/models/{ref}/{name}", json={field: cells}),
                (name, ref, *(f"{column}={cell}" for column, cell in cells.items())),
            )
        # A model is described once, so only the first time counts.
        python, (http, _) = timed(net.describe)[0], timed(self.request("GET", f"/v1/models/{ref}"))
        yield Row(f"Describe, `{learner}`: {self.name}, HTTP", http, peer="Python", theirs=python)

    def network_files(self) -> Iterator[Row]:
        (ref, net), file = self.nets["tan"], self.folder / "network.xdsl"
        yield from self.compared(
            "Export `tan` as XDSL",
            lambda: write_network(net, file),
            self.request("GET", f"/v1/models/{ref}/export?format=xdsl"),
            ("export", ref, "-o", file),
        )
        yield from self.compared(
            "Import that file",
            lambda: read_network(file),
            self.request("POST", f"/v1/models/{ref}-copy/import", content=file.read_bytes()),
            ("import", file, "--name", f"{ref}-copy"),
        )
        self.report(self.request("GET", f"/v1/models/{ref}-copy/versions?limit=1")().json()["items"][0])

    def compared(
        self, work: str, python: Callable[[], object], http: Callable[[], object], line: tuple = ()
    ) -> Iterator[Row]:
        theirs, work = least_time(python), f"{work}: {self.name}"
        yield Row(f"{work}, HTTP", least_time(http), peer="Python", theirs=theirs)
        if line:
            seconds = least_time(lambda: command(self.servers.http.base_url, *line), 2)
            yield Row(f"{work}, command", seconds, peer="Python", theirs=theirs)

    def request(self, method: str, path: str, **content: object) -> Callable[[], httpx.Response]:
        prepared = self.servers.http.build_request(method, path, **content)
        return lambda: self.servers.http.send(prepared).raise_for_status()

    def report(self, version: dict) -> None:
        """Wait for a version's model card, after which the worker is idle."""
        found = self.request("GET", f"/v1/models/{version['model']}/versions/{version['version']}")().json()
        card = f"{found['experiment_id']}/{found['run_id']}/artifacts/model-card.html"
        wait_until((self.folder / "home" / "artifacts" / card).exists)

    def saved(self, table: pd.DataFrame, name: str) -> Path:
        table.to_csv(path := self.folder / f"{name}.csv", index=False)
        return path


def least_time(work: Callable[[], object], runs: int = 5) -> float:
    """Slow work is done only once."""
    times = [timed(work)[0]]
    while len(times) < runs and min(times) < _SLOW_SECONDS:
        times.append(timed(work)[0])
    return min(times)
