"""How often credible intervals cover the truth, and what they and a table's reasons cost."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from time import process_time

import numpy as np

from benchmarks.classifiers import LightGbm
from benchmarks.data import data_path
from benchmarks.timing import Row
from bnserve import BayesNet, learn_network, read_network, read_table
from bnserve.core.model import Model
from bnserve.core.network import Network, Variable
from bnserve.errors import BnserveWarning

LEVEL = 0.9
SAMPLES = 6
REASONED_ROWS = 100_000
# No factor of the intervals was set on these networks and targets.
NETWORKS = {"hailfinder": "Scenario", "win95pts": "Problem1", "alarm": "INTUBATION", "hepar2": "Cirrhosis"}
TABLES = ("phoneme", "ilpd", "credit_data", "mlc_churn", "wdbc", "attrition")


def run() -> list[Row]:
    warnings.simplefilter("ignore", BnserveWarning)
    return [*cover(), *interval_costs(), *reasons()]


def cover(learners: tuple[str, ...] = ("expert", "bayesian_search", "ensemble", "tan")) -> Iterator[Row]:
    """`expert` is given the true arcs. Each figure is a mean over networks, samples, cases and states."""
    for learner in learners:
        for size in (200, 20_000):
            shares = [
                _covered(true, learner, size, seed=SAMPLES * place + turn)
                for place, true in enumerate(_known_networks())
                for turn in range(SAMPLES)
            ]
            for name, share in zip(("the class", "other nodes"), np.nanmean(shares, axis=0), strict=True):
                yield Row(f"{learner}, {size:,} rows: 90% intervals of {name} cover", 100 * share, "%")


def interval_costs() -> Iterator[Row]:
    table = read_table(data_path("wider", "mlc_churn.csv"))
    target, whole = table.columns[-1], table.iloc[:, :-1]
    gappy = whole.mask(np.random.default_rng(0).random(whole.shape) < 0.3)
    for learner in ("ensemble", "tan", "bayesian_search"):
        net = learn_network(table, learner, target=target)
        works: dict[str, Callable[..., object]] = {}
        for kind, rows in (("whole", whole), ("30% gaps", gappy)):
            row = rows.iloc[0].dropna()[lambda cells, net=net: cells.index.isin(net.model.index)].to_dict()
            works[f"predict one row, {kind}"] = partial(net.predict, [row])
            works[f"predict {len(rows):,} rows, {kind}"] = partial(net.predict, rows)
        works["query one node"] = partial(net.query, row, targets=[target])
        works["query every node"] = partial(net.query, row)
        for name, work in works.items():
            plain, with_interval = _least_times(work, partial(work, interval=LEVEL))
            yield Row(f"{learner}: {name}, with intervals", with_interval, "s", "without", plain, 1 / 3)


def reasons(count: int = REASONED_ROWS) -> Iterator[Row]:
    """The rows are drawn from the table's own. LightGBM's time is ten times that for a tenth of them."""
    for name in TABLES:
        table = read_table(data_path("wider", f"{name}.csv"))
        features, labels = table.iloc[:, :-1], table.iloc[:, -1].astype(str)
        words = features.select_dtypes(exclude="number").columns
        features = features.astype(dict.fromkeys(words, "category"))
        net = learn_network(features.assign(label=labels), "ensemble", target="label")
        peer, rows = LightGbm(features), features.sample(count, replace=True, random_state=0)
        peer.fit(peer.inputs(features), labels.factorize()[0])
        few = rows[:60]
        firsts = [ranked[0].feature for ranked in net.predict(few, reasons=1).reasons or ()]
        explained = [net.explain(row).weights for _, row in few.iterrows()]
        best = [max(weights, key=lambda one: abs(one.contribution or 0)).feature for weights in explained]
        ours = _time(partial(net.predict, rows, reasons=3))
        tenth = peer.inputs(rows[: count // 10])
        theirs = 10 * _time(partial(peer._booster.predict, tenth, pred_contrib=True, num_threads=1))
        yield Row(f"{name}: reasons for {count:,} rows", ours, "s", "LightGBM", theirs, 1)
        yield Row(f"{name}: the first reason is `explain`'s", 100 * np.mean(np.equal(firsts, best)), "%")


def _known_networks() -> Iterator[BayesNet]:
    for name, target in NETWORKS.items():
        yield read_network(data_path("networks", f"{name}.bif"), target)
    for seed, nodes in enumerate((6, 8, 10, 12, 16, 20), 100):
        random = np.random.default_rng(seed)
        sizes = [2 + seed % 2, *random.integers(2, 5, nodes - 1).tolist()]
        parents = [
            random.choice(node, min(node, random.integers(1, 3)), False).tolist() for node in range(nodes)
        ]
        tables = [
            random.dirichlet(np.ones(size), [sizes[parent] for parent in own])
            for size, own in zip(sizes, parents, strict=True)
        ]
        variables = [Variable(f"v{node}", tuple("abcd"[:size])) for node, size in enumerate(sizes)]
        network = Network(tuple(variables), tuple(map(tuple, parents)), tuple(tables))
        yield BayesNet(Model.of_network(network, "v0"))


def _covered(true: BayesNet, learner: str, size: int, seed: int) -> tuple[float, float]:
    """A truth of exactly 0 or 1 is left out, as no sample can prove it."""
    target, random = true.model.target_variable.name, np.random.default_rng(seed)
    options = {"arcs": true.model.arcs} if learner == "expert" else None
    table = true.sample(size, seed=seed)
    as_drawn = {name: {"kind": "categorical"} for name in table}
    net = learn_network(table, learner, target=target, options=options, columns=as_drawn)
    states = {variable.name: variable.states for variable in net.model.variables}
    shares = []
    for node in (target, random.choice([name for name in states if name != target])):
        # From three tenths of the other nodes to all of them, in the states that the sample had.
        rows = true.sample(40, seed=1_000 + seed).drop(columns=node).astype(object)
        known = random.random(rows.shape) < np.tile([0.3, 0.7, 1, 1], 10)[:, np.newaxis]
        cases = [
            {"evidence": {name: state for name, state in row.items() if state in states.get(name, ())}}
            for row in rows.where(known).to_dict("records")
        ]
        answers = zip(
            true.query_batch(cases, [node]), net.query_batch(cases, [node], interval=LEVEL), strict=True
        )
        hits = [
            low <= wanted.posteriors[node][state] <= high
            for wanted, found in answers
            for state, (low, high) in (found.intervals or {})[node].items()
            if 1e-12 < wanted.posteriors[node].get(state, 0) < 1 - 1e-12
        ]
        shares.append(float(np.mean(hits)) if hits else np.nan)
    return shares[0], shares[1]


def _time(work: Callable[[], object]) -> float:
    start = process_time()
    work()
    return process_time() - start


def _least_times(*works: Callable[[], object]) -> list[float]:
    """CPU seconds, from runs in turn."""
    least: list[float] = np.min([[_time(work) for work in works] for _ in range(15)], axis=0).tolist()
    return least
