"""Solving influence diagrams, beside pyAgrum's solver for LIMIDs.

Both find the policies and the expected utility. Warm, each solves anew a diagram that it has compiled
before; bnserve also gives every posterior and each option's expected utility.
"""

from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyagrum as gum

from benchmarks.data import data_path
from benchmarks.timing import Row, best_time
from bnserve import BayesNet, read_network
from bnserve.core.model import Model
from bnserve.core.network import Utility, Variable
from bnserve.formats.interchange import export_model

FILES = ("oil-wildcatter.xml", "asia-decision.xml", "venture.xdsl", "pinball.xdsl", "car-buyer.net")
NETWORKS = ("alarm", "hepar2", "win95pts")
DECISIONS = 3
REPEATS = 20


def run() -> list[Row]:
    gum.setNumberOfThreads(1)
    groups = {
        "the textbook diagrams": {name: read_network(data_path("decisions", name)) for name in FILES},
        "networks with decisions": {name: with_decisions(name) for name in NETWORKS},
    }
    rows = []
    for group, diagrams in groups.items():
        warm, first = zip(*(measure(name, net) for name, net in diagrams.items()), strict=True)
        rows += [
            *warm,
            mean_of(f"Solve {group}", warm, 5),
            mean_of(f"Compile and solve {group}", first, None),
        ]
    return rows


def mean_of(work: str, rows: tuple[Row, ...], target: float | None) -> Row:
    ours, theirs = geometric_mean(row.ours for row in rows), geometric_mean(row.theirs for row in rows)
    return Row(f"{work}, geometric mean", ours, peer="pyAgrum", theirs=theirs, target=target)


def with_decisions(name: str) -> BayesNet:
    """Each decision sees one leaf and remembers the earlier ones, and its utility depends on one root."""
    network, random = (
        read_network(data_path("networks", f"{name}.bif")).model.members[0].network,
        np.random.default_rng(0),
    )
    inner = {parent for parents in network.parents for parent in parents}
    leaves = random.permutation([node for node in range(len(network.sizes)) if node not in inner]).tolist()
    roots = random.permutation([node for node in sorted(inner) if not network.parents[node]]).tolist()
    for number, leaf, root in zip(range(DECISIONS), leaves, roots, strict=False):
        parents = (*network.decisions[-1:], leaf)
        worth = random.normal(0, 100, (2, network.sizes[root], 1))
        network = replace(
            network,
            variables=(*network.variables, Variable(f"act{number}", ("yes", "no"))),
            parents=(*network.parents, parents),
            tables=(*network.tables, np.full([*(network.sizes[one] for one in parents), 2], 0.5)),
            decisions=(*network.decisions, len(network.variables)),
            utilities=(*network.utilities, Utility(f"gain{number}", (len(network.variables), root), worth)),
            remembers=True,
        )
    return BayesNet(Model.of_network(network))


def measure(name: str, net: BayesNet) -> tuple[Row, Row]:
    diagram = gum.InfluenceDiagram()
    with TemporaryDirectory() as folder:
        (path := Path(folder, "diagram.xml")).write_bytes(export_model(net.model, "xmlbif")[0])
        diagram.loadBIFXML(str(path))
    peer = gum.ShaferShenoyLIMIDInference(diagram)
    np.testing.assert_allclose(net.decide().expected_utility, solve(peer), rtol=1e-5)

    def row(ours: Any, theirs: Any) -> Row:
        return Row(
            f"Solve {name}", best_time(ours, REPEATS), peer="pyAgrum", theirs=best_time(theirs, REPEATS)
        )

    cold = row(lambda: BayesNet(net.model).decide(), lambda: solve(gum.ShaferShenoyLIMIDInference(diagram)))
    return row(net.decide, lambda: solve(peer)), cold


def solve(peer: Any) -> float:
    peer.eraseAllEvidence()
    peer.makeInference()
    return float(peer.MEU()["mean"])
