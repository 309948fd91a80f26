"""All posteriors given evidence on a fifth of the nodes, beside the faster of pyAgrum's exact engines."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pyagrum as gum

from benchmarks.data import data_path
from benchmarks.timing import Row, best_time
from bnserve import BayesNet, read_network

NETWORKS = ("alarm", "hepar2", "win95pts", "andes", "pathfinder", "pigs", "munin")
ENGINES = (gum.LazyPropagation, gum.ShaferShenoyInference)
CASES = 10
# pyAgrum's reader rounds the tables to single precision.
TOLERANCE = 1e-5

Case = dict[str, str]


def run() -> list[Row]:
    gum.setNumberOfThreads(1)
    measured = [measure(data_path("networks", f"{name}.bif")) for name in NETWORKS]
    queries, firsts = zip(*measured, strict=True)
    mean = Row(
        "All posteriors, geometric mean",
        geometric_mean(row.ours for row in queries),
        peer="pyAgrum",
        theirs=geometric_mean(row.theirs for row in queries),
        target=10,
    )
    return [*queries, mean, *firsts]


def measure(path: Path) -> tuple[Row, Row]:
    net, peer = read_network(path), gum.loadBN(str(path))
    names, cases = list(net.model.index), possible_cases(net)
    for case in cases:
        expected = peer_posteriors(ENGINES[1](peer), names, [case])
        for ours, theirs in zip(net.query(case).posteriors.values(), expected, strict=True):
            np.testing.assert_allclose(list(ours.values()), theirs.toarray(), atol=TOLERANCE)

    def peer_time(engine: Any) -> float:
        return best_time(lambda: peer_posteriors(engine, names, cases), 3) / CASES

    def first_peer_time(kind: type) -> float:
        return best_time(lambda: peer_posteriors(kind(peer), names, cases[:1]), 3)

    query = Row(
        f"All posteriors, {path.stem}",
        best_time(lambda: [net.query(case) for case in cases]) / CASES,
        peer="pyAgrum",
        theirs=min(peer_time(kind(peer)) for kind in ENGINES),
        target=2,
    )
    first = Row(
        f"Build the tree and answer the first query, {path.stem}",
        best_time(lambda: BayesNet(net.model).query(cases[0]), 3),
        peer="pyAgrum",
        theirs=min(map(first_peer_time, ENGINES)),
    )
    return query, first


def possible_cases(net: BayesNet) -> list[Case]:
    """Rows drawn from the network, each cut down to its own random fifth of the nodes."""
    random, names = np.random.default_rng(0), list(net.model.index)
    return [
        {name: row[name] for name in random.choice(names, len(names) // 5, replace=False).tolist()}
        for row in net.sample(CASES).to_dict("records")
    ]


def peer_posteriors(engine: Any, names: list[str], cases: list[Case]) -> list[Any]:
    posteriors = []
    for case in cases:
        engine.setEvidence(case)
        engine.makeInference()
        posteriors += [engine.posterior(name) for name in names]
    return posteriors
