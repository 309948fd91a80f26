"""One of each thing that a home can hold, put there through the HTTP API, and the questions that show it."""

import csv
import io
import json
from datetime import UTC, datetime, timedelta

from tests.examples import LAMP_BIF
from tests.upgrade.homes import PENDING, finished, patients, succeed, train

_HIDDEN = {"arcs": [["cause", "marker"], ["cause", "pain"], ["cause", "ill"]], "hidden": {"cause": 2}}
_SMALL = {"members": 2, "max_correctors": 3, "max_parents": 1}
_UNEVALUATED = {"evaluation": {"folds": 0}}  # reports would be most of the archive
_NUMBER = {"age": {"kind": "numeric"}}
_TRAINED = {
    "ensemble": {"learner": "ensemble", "options": _SMALL, **_UNEVALUATED},
    "mixture": {"learner": "aode", "weight": "age", **_UNEVALUATED},
    "single": {"learner": "tan", "costs": {"yes": {"no": 4, "refer": 0.4}, "no": {"refer": 0.4}}},
    "general": {"learner": "bayesian_search", "target": None, "options": {"bootstrap": 10}},
    "hidden": {"learner": "expert", "options": _HIDDEN, **_UNEVALUATED},
    "threshold": {"learner": "naive_bayes", "positive_class": "yes", "sensitivity": 0.9},
    "number": {"learner": "ensemble", "target": "age", "columns": _NUMBER, **_UNEVALUATED},
}
_WATCHED = {
    "watched": {"learner": "tan", "target": "ill", "evaluation": {"subgroups": ["ward"]}},
    "watched-number": {"learner": "tan", "target": "marker"},
}
_UNSHELVED = f"{PENDING}-log"
_WRITTEN = """
target: ill
cases: 200
nodes:
  age: {cuts: [40, 65], states: [young, middle, old], table: [30%, 1/2, rest]}
  ill: {states: [yes, no], parents: [age], table: {old: [0.4, 0.6], otherwise: [0.1, 0.9]}, cases: 50}
  pain: {states: [severe, mild], absent: mild, noisy_or: {ill: {yes: 0.6}, age: {old: 0.2}}, leak: 0.1}
  ward: {states: [north, south], parents: [pain], deterministic: {severe: north, otherwise: south}}
"""
_DIAGRAM = {
    "nodes": {
        "ill": {"states": ["yes", "no"], "table": [0.3, 0.7]},
        "pain": {
            "states": ["severe", "mild"],
            "parents": ["ill"],
            "table": {"yes": [0.8, 0.2], "no": [0.1, 0.9]},
        },
        "treat": {"decision": ["now", "never"], "parents": ["pain"]},
        "health": {
            "parents": ["treat", "ill"],
            "utility": {"now, any": 70, "never, yes": 0, "never, no": 100},
        },
    }
}
_ROWS = [
    {"age": 71, "marker": 2.4, "pain": "severe", "ward": "north", "scan": "shadow"},
    {"age": 35, "marker": 0.2, "pain": "mild", "ward": "south", "scan": "clear"},
    {"marker": 1.0, "pain": "mild"},
    {"age": 50},
]


def fill(http):
    """All that needs a worker. Gives the id of the training data."""

    def upload(text, **options):
        return _post(http, "datasets", files={"file": ("patients.csv", text)}, data=options)["id"]

    dataset = upload(patients(1))
    upload(patients(2).replace(",", ";"), separator=";")
    for name, request in {**_TRAINED, **_WATCHED, _UNSHELVED: {"learner": "tan", **_UNEVALUATED}}.items():
        succeed(http, name, dataset=dataset, **request)
    succeed(
        http, "gaps", patients(3, scan_only_if_ill=True), learner="naive_bayes", gaps="learn", **_UNEVALUATED
    )
    _post(http, "models/imported/import", files={"file": LAMP_BIF}, data={"target": "Fault"})
    _post(http, "models/written/import", content=_WRITTEN)
    _post(http, "models/diagram/import", files={"file": json.dumps(_DIAGRAM)})
    _make_history(http, dataset)
    for name, request in _WATCHED.items():
        _watch(http, name, request["target"])
    _switch_log_on(http, _UNSHELVED)
    _post(http, "models/single/evaluate", json={"dataset": dataset})
    assert finished(http, train(http, "failed", "age,ill\n1,no\n2,no\n"))["status"] == "failed"
    return dataset


def leave_pending(http, dataset):
    """With the worker frozen: queued jobs, and a logged row that is still in Redis. Gives that row."""
    for seed in (1, 2):  # the frozen worker swallows the first message
        train(http, PENDING, dataset=dataset, learner="tan", promote="always", seed=seed)
    [row] = _post(http, f"models/{_UNSHELVED}/predict", json={"rows": [{"id": "p0", "age": 50}]})[
        "predictions"
    ]
    _post(http, f"models/{_UNSHELVED}/replay")
    return {"path": f"/v1/models/{_UNSHELVED}/predictions/p0", "body": None, "answer": row}


def answers(http):
    def ask(path, body=None):
        answer = http.get(f"/v1/{path}") if body is None else http.post(f"/v1/{path}", json=body)
        return {"path": f"/v1/{path}", "body": body, "answer": answer.raise_for_status().json()}

    yield from map(ask, ("models", "datasets", "jobs"))
    for dataset in ask("datasets")["answer"]["items"]:
        yield ask(f"datasets/{dataset['id']}")
    for name in (*_TRAINED, "gaps", "imported", "written", "diagram", "history", "expired"):
        for part in ("", "/versions", "/aliases", "/alias-history", "/training"):
            yield ask(f"models/{name}{part}")
        rows = [{"Lamp": "on"}, {"Load": "high", "Age": "old"}] if name == "imported" else _ROWS
        description = ask(f"models/{name}")["answer"]
        nodes = {node["name"] for node in description["nodes"]} - {description["target"]}
        for row in rows:
            yield ask(
                f"models/{name}/query", {"evidence": {node: row[node] for node in row if node in nodes}}
            )
        if description["target"]:
            yield ask(f"models/{name}/predict", {"rows": rows})
    for name in ("ensemble", "single", "general", "written", "diagram"):
        yield ask(f"models/{name}/export?format=json")
    for gaps in ("model", "unknown"):
        yield ask("models/gaps/predict", {"rows": [{"age": 50, "scan": None}], "gaps": gaps})
    for ref in ("history@staging", "history:2"):
        yield ask(f"models/{ref}/predict", {"rows": _ROWS})
    yield ask("models/number/predict", {"rows": _ROWS, "quantiles": [0.25], "above": [60]})
    yield ask("models/diagram/decide", {})
    yield ask("drafts/preview", {"network": _DIAGRAM})
    yield ask("models/single/held-out")
    today = datetime.now(UTC).date()
    days = f"since={today - timedelta(1)}&until={today + timedelta(1)}"
    for name in _WATCHED:
        for part in ("logging", "predictions", "performance", f"drift?{days}"):
            yield ask(f"models/{name}/{part}")
        for job in ask(f"jobs?model={name}")["answer"]["items"]:
            yield ask(f"jobs/{job['id']}")


def _make_history(http, dataset):
    weak = {"marker": {"kind": "ignored"}, "scan": {"kind": "ignored"}}
    request = {"dataset": dataset, "learner": "naive_bayes", "columns": weak, **_UNEVALUATED}
    for promote in ("never", "always", "never"):
        succeed(http, "history", promote=promote, **request)
    for alias, version in (("staging", 3), ("champion", 1), ("old", 2)):
        move = {"version": version, "reason": "It was asked for."}
        http.put(f"/v1/models/history/aliases/{alias}", json=move).raise_for_status()
    http.delete("/v1/models/history/aliases/old").raise_for_status()


def _switch_log_on(http, name):
    settings = {"enabled": True, "id_column": "id", "retention_days": 36_500}
    http.put(f"/v1/models/{name}/logging", json=settings).raise_for_status()


def _watch(http, name, target):
    """Traffic whose ages are in months, with outcomes for some of it, and a replay."""
    _switch_log_on(http, name)
    table = csv.DictReader(io.StringIO(patients(6, 60)))
    rows = [{**row, "id": f"p{at}", "age": 12 * int(row["age"])} for at, row in enumerate(table)]
    outcomes = [{"id": row["id"], "outcome": row.pop(target)} for row in rows]
    _post(http, f"models/{name}/predict", json={"rows": rows})
    _post(http, f"models/{name}/outcomes", json={"rows": outcomes[:40]})
    assert finished(http, _post(http, f"models/{name}/replay")["id"])["status"] == "succeeded"


def _post(http, path, **content):
    answer = http.post(f"/v1/{path}", **content)
    assert answer.is_success, answer.text
    return answer.json()
