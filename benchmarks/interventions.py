"""An intervention beside the fastest of pyAgrum's ways, and all sensitivities of a query beside that query.

Each case sets one node that has parents, and asks about a node below it, given a tenth of the other nodes.
"""

from collections.abc import Callable
from functools import partial
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple

import numpy as np
import pyagrum as gum

from benchmarks.data import data_path
from benchmarks.inference import ENGINES, TOLERANCE, Case
from benchmarks.timing import Row, best_time
from bnserve import BayesNet, read_network
from bnserve.core.network import reachable

NETWORKS = ("alarm", "hepar2", "win95pts", "andes")
CASES = 10


class Question(NamedTuple):
    cause: str
    state: str
    outcome: str
    evidence: Case


def run() -> list[Row]:
    gum.setNumberOfThreads(1)
    rows = [intervention(name) for name in NETWORKS]
    ours, theirs = geometric_mean(row.ours for row in rows), geometric_mean(row.theirs or 0 for row in rows)
    mean = Row("An intervention, geometric mean", ours, peer="pyAgrum", theirs=theirs, target=5)
    return [*rows, mean, *map(sensitivities, NETWORKS[:2])]


def intervention(name: str) -> Row:
    path = data_path("networks", f"{name}.bif")
    net, peer = read_network(path), gum.loadBN(str(path))
    asked = questions(net)

    def ours(one: Question) -> list[float]:
        answer = net.query(one.evidence, targets=[one.outcome], do={one.cause: one.state})
        return list(answer.posteriors[one.outcome].values())

    def cut(cause: str) -> Any:
        copy = gum.BayesNet(peer)
        for parent in peer.parents(cause):
            copy.eraseArc(parent, copy.idFromName(cause))
        copy.cpt(cause).fillWith(1).normalize()
        return copy

    def prepared(kind: type) -> Callable[[Question], Any]:
        """Like the cut network, each question's engine is built before the clock starts."""
        engines = {id(one): kind(networks[one.cause]) for one in asked}
        for one in asked:
            engines[id(one)].addTarget(one.outcome)

        def answer(one: Question) -> Any:
            engines[id(one)].setEvidence({**one.evidence, one.cause: one.state})
            return engines[id(one)].posterior(one.outcome).toarray()

        return answer

    def afresh(kind: type) -> Callable[[Question], Any]:
        """An engine that is built for the question can leave out more of the network."""

        def answer(one: Question) -> Any:
            engine = kind(networks[one.cause])
            engine.setEvidence({**one.evidence, one.cause: one.state})
            engine.addTarget(one.outcome)
            return engine.posterior(one.outcome).toarray()

        return answer

    networks = {one.cause: cut(one.cause) for one in asked}
    ways = [way(kind) for way in (prepared, afresh) for kind in (*ENGINES, gum.VariableElimination)]
    for one in asked:
        np.testing.assert_allclose(ours(one), ways[0](one), atol=TOLERANCE)
    theirs = min(mean_time(way, asked, 15) for way in ways)
    return Row(
        f"An intervention, {name}", mean_time(ours, asked, 15), peer="pyAgrum", theirs=theirs, target=5
    )


def sensitivities(name: str) -> Row:
    """All are worked out and ranked, and the first 20 are named. At most five queries' time is 0.2x."""
    net = read_network(data_path("networks", f"{name}.bif"))
    asked, firsts = questions(net), {variable.name: variable.states[0] for variable in net.model.variables}
    return Row(
        f"All sensitivities, {name}",
        mean_time(lambda one: net.sensitivity(one.outcome, firsts[one.outcome], one.evidence), asked),
        peer="one query",
        theirs=mean_time(lambda one: net.query(one.evidence, targets=[one.outcome]), asked),
        target=0.2,
    )


def mean_time(answer: Callable[[Question], object], asked: list[Question], runs: int = 100) -> float:
    return fmean(best_time(partial(answer, one), runs) for one in asked)


def questions(net: BayesNet) -> list[Question]:
    network, random = net.model.members[0].network, np.random.default_rng(0)
    names = list(network.index)
    pairs = [
        (names[cause], names[outcome])
        for outcome, parents in enumerate(network.parents)
        for cause in sorted(reachable(network.parents, parents))
        if network.parents[cause]
    ]
    asked = []
    for row in net.sample(CASES).to_dict("records"):
        cause, outcome = pairs[random.integers(len(pairs))]
        others = [name for name in names if name not in (cause, outcome)]
        seen = random.choice(others, len(names) // 10, replace=False).tolist()
        asked.append(Question(cause, row[cause], outcome, {name: row[name] for name in seen}))
    return asked
