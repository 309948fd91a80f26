"""Fills a home through a release's HTTP API, and packs it with the answers that the release gave.

    python -m tests.upgrade.make_home 0.1.0 PATH/TO/THAT/RELEASE/bin/bnserve

Never make a release's archive again. Each later release adds its own.
"""

import io
import json
import os
import signal
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from tests.cli.up import up
from tests.examples import LAMP_BIF
from tests.stack import wait_until
from tests.upgrade.homes import HOMES, LINKS, PENDING, finished, patients, succeed, train

_CENTURY = str(100 * 365 * 24 * 3600)
_KEEP_ALL = {"BNSERVE_JOB_RETENTION_SECONDS": _CENTURY, "BNSERVE_INLINE_RETENTION_SECONDS": _CENTURY}
_HIDDEN = {"arcs": [["cause", "marker"], ["cause", "pain"], ["cause", "ill"]], "hidden": {"cause": 2}}
_KINDS = {
    "ensemble": {"learner": "ensemble", "options": {"members": 2, "max_correctors": 3, "max_parents": 1}},
    "mixture": {"learner": "aode"},
    "single": {"learner": "tan", "costs": {"yes": {"no": 4}}},
    "general": {"learner": "bayesian_search", "target": None},
    "hidden": {"learner": "expert", "options": _HIDDEN},
    "threshold": {"learner": "naive_bayes", "positive_class": "yes", "sensitivity": 0.9},
}
_ROWS = [
    {"age": 71, "marker": 2.4, "pain": "severe", "ward": "north", "scan": "shadow"},
    {"age": 35, "marker": 0.2, "pain": "mild", "ward": "south", "scan": "clear"},
    {"marker": 1.0, "pain": "mild"},
    {"age": 50},
]


def make(release, command):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        home, settings = folder / "home", {**LINKS, **_KEEP_ALL}
        with up(
            home, folder, command=command, **{**settings, "BNSERVE_INLINE_RETENTION_SECONDS": "4"}
        ) as old:
            succeed(old.http, "expired", patients(1), learner="naive_bayes")
            wait_until(lambda: not old.http.get("/v1/datasets").json()["items"])
            old.stop()
        with up(home, folder, command=command, **settings) as old:
            dataset = _fill(old.http)
            os.killpg(old.child("worker"), signal.SIGSTOP)
            for seed in (1, 2):  # the frozen worker swallows the first message
                train(old.http, PENDING, dataset=dataset, learner="tan", promote="always", seed=seed)
            answers = list(_answers(old.http))
            old.stop()
        _pack(home, answers, HOMES / f"{release}.tar.xz")


def _fill(http):
    def upload(text, **options):
        return http.post("/v1/datasets", files={"file": ("patients.csv", text)}, data=options).json()["id"]

    dataset = upload(patients(1))
    upload(patients(2).replace(",", ";"), separator=";")
    for name, request in _KINDS.items():
        succeed(http, name, dataset=dataset, **request)
    succeed(http, "gaps", patients(3, scan_only_if_ill=True), learner="naive_bayes")
    http.post("/v1/models/imported/import", files={"file": LAMP_BIF}, data={"target": "Fault"})
    for promote in ("never", "always", "never"):
        weak = {"marker": {"kind": "ignored"}, "scan": {"kind": "ignored"}}
        succeed(http, "history", dataset=dataset, learner="naive_bayes", columns=weak, promote=promote)
    for alias, version in (("staging", 3), ("champion", 1), ("old", 2)):
        http.put(f"/v1/models/history/aliases/{alias}", json={"version": version}).raise_for_status()
    http.delete("/v1/models/history/aliases/old").raise_for_status()
    http.post("/v1/models/single/evaluate", json={"dataset": dataset}).raise_for_status()
    assert finished(http, train(http, "failed", "age,ill\n1,no\n2,no\n"))["status"] == "failed"
    return dataset


def _answers(http):
    def ask(path, body=None):
        answer = http.get(path) if body is None else http.post(path, json=body)
        return {"path": path, "body": body, "answer": answer.raise_for_status().json()}

    for listing in ("models", "datasets", "jobs"):
        yield ask(f"/v1/{listing}")
    for dataset in http.get("/v1/datasets").json()["items"]:
        yield ask(f"/v1/datasets/{dataset['id']}")
    for name in (*_KINDS, "gaps", "imported", "history", "expired"):
        for part in ("", "/versions", "/aliases", "/alias-history", "/training"):
            yield ask(f"/v1/models/{name}{part}")
        rows = [{"Lamp": "on"}, {"Load": "high", "Age": "old"}] if name == "imported" else _ROWS
        nodes = {node["name"] for node in http.get(f"/v1/models/{name}").json()["nodes"]}
        for row in rows:
            evidence = {node: state for node, state in row.items() if node in nodes}
            yield ask(f"/v1/models/{name}/query", {"evidence": evidence})
        if name != "general":
            yield ask(f"/v1/models/{name}/predict", {"rows": rows})
    for gaps in ("model", "unknown"):
        yield ask("/v1/models/gaps/predict", {"rows": [{"age": 50, "scan": None}], "gaps": gaps})
    for ref in ("history@staging", "history:2"):
        yield ask(f"/v1/models/{ref}/predict", {"rows": _ROWS})


def _pack(home, answers, archive):
    with closing(sqlite3.connect(home / "mlflow.db")) as database:
        database.execute("VACUUM")
    stored = [home / "mlflow.db", *home.glob("artifacts/**/*"), *home.glob("redis/**/*")]
    files = {f"home/{path.relative_to(home)}": path.read_bytes() for path in stored if path.is_file()}
    with tarfile.open(archive, "w:xz") as packed:
        for name, content in sorted({**files, "answers.json": json.dumps(answers).encode()}.items()):
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            packed.addfile(entry, io.BytesIO(content))


if __name__ == "__main__":
    make(sys.argv[1], sys.argv[2:])
