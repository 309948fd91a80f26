"""Reading the large public networks, and answering the first query, beside pyAgrum."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import pyagrum

from benchmarks.data import data_path
from benchmarks.timing import Row, best_time
from bnserve import BayesNet, read_network
from bnserve.formats.stored import dump_model, load_model

NETWORKS = [
    "alarm",
    "hepar2",
    "win95pts",
    "andes",
    "pigs",
    "water",
    "munin1",
    "munin",
    "pathfinder",
    "barley",
    "diabetes",
]


def run() -> list[Row]:
    pyagrum.setNumberOfThreads(1)
    return [row for name in NETWORKS for row in _rows(data_path("networks", f"{name}.bif"))]


def _rows(path: Path) -> list[Row]:
    # The last reference query has evidence. Each run starts from the file, so it includes compiling.
    query = json.loads((path.parent / "answers" / f"{path.name}.json").read_bytes())["queries"][-1]
    evidence, targets = query["evidence"], list(query["posteriors"])
    ours = partial(_first_answer, path, evidence, targets)
    theirs = partial(_peers_first_answer, path, evidence, targets)
    difference = max(abs(a - b) for a, b in zip(ours(), theirs(), strict=True))
    if difference > 1e-5:
        raise AssertionError(f"The answers on {path.name} differ by {difference}.")
    stored = dump_model(read_network(path).model)
    read = best_time(lambda: read_network(path), 3), best_time(lambda: pyagrum.loadBN(str(path)), 3)
    first = best_time(ours, 2), best_time(theirs, 2)
    return [
        Row(f"Read {path.name}", read[0], peer="pyAgrum", theirs=read[1]),
        Row(f"Read {path.name} and answer one query", first[0], peer="pyAgrum", theirs=first[1]),
        Row(f"Load {path.stem} from the stored format", best_time(lambda: BayesNet(load_model(stored)), 3)),
    ]


def _first_answer(path: Path, evidence: dict[str, Any], targets: list[str]) -> list[float]:
    posteriors = read_network(path).query(evidence, targets=targets).posteriors
    return [p for target in targets for p in posteriors[target].values()]


def _peers_first_answer(path: Path, evidence: dict[str, Any], targets: list[str]) -> list[float]:
    network = pyagrum.loadBN(str(path))
    engine = pyagrum.LazyPropagation(network)
    engine.setEvidence(evidence)
    engine.setTargets(set(targets))
    engine.makeInference()
    return [p for target in targets for p in engine.posterior(target).tolist()]
