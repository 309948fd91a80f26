"""Small networks and models, made by hand or at random."""

import numpy as np

from bnserve.core.column import Column
from bnserve.core.density import Density
from bnserve.core.model import Member, Model, check_model
from bnserve.core.network import GAP_STATE, Network, Variable, bin_names
from bnserve.core.pooling import Blend, Pooling


def network_of(**nodes):
    """Each node is `(states, parents, table)`."""
    names = list(nodes)
    return Network(
        tuple(Variable(name, tuple(states.split())) for name, (states, _, _) in nodes.items()),
        tuple(tuple(names.index(parent) for parent in parents.split()) for _, parents, _ in nodes.values()),
        tuple(np.array(table, float) for _, _, table in nodes.values()),
    )


def lamp():
    faults = np.array([[0, 0.1, 0.3], [0.2, 0.5, 0.9]])
    return network_of(
        Load=("low high", "", [0.7, 0.3]),
        Age=("new mid old", "", [0.5, 0.3, 0.2]),
        Fault=("yes no", "Load Age", np.stack([faults, 1 - faults], axis=-1)),
        Lamp=("on off", "Fault", [[0.9, 0.1], [0.2, 0.8]]),
        Coin=("heads tails", "", [0.6, 0.4]),
    )


def random_table(random, shape, zeros=0.0):
    table = random.dirichlet(np.ones(shape[-1]), shape[:-1])
    table *= (random.random(shape) >= zeros) | (table == table.max(axis=-1, keepdims=True))
    return table / table.sum(axis=-1, keepdims=True)


def with_random_tables(random, variables, parents, zeros=0.0):
    shapes = [[len(variables[at].states) for at in (*others, node)] for node, others in enumerate(parents)]
    tables = tuple(random_table(random, tuple(shape), zeros) for shape in shapes)
    return Network(tuple(variables), tuple(tuple(map(int, others)) for others in parents), tables)


def random_graph(random, count, most_parents=3):
    order, parents = random.permutation(count), [()] * count
    for place, node in enumerate(order):
        parents[node] = random.choice(order[:place], random.integers(min(place, most_parents) + 1), False)
    return parents


def plain_variables(sizes):
    return [Variable(f"v{node}", tuple(f"s{s}" for s in range(size))) for node, size in enumerate(sizes)]


def random_network(random, zeros=0.25):
    sizes = [random.integers(2, 4), *random.choice([1, 2, 2, 3, 3, 4], random.integers(1, 7))]
    return with_random_tables(random, plain_variables(sizes), random_graph(random, len(sizes)), zeros)


def binned(name, cuts, gap_state):
    return Variable(name, bin_names(cuts) + (GAP_STATE,) * gap_state, tuple(cuts), gap_state)


def random_pooling(random, members, classes):
    return Pooling(random.uniform(0.2, 1, members), random.normal(0, 0.3, classes))


def random_density(random, variables, classes, components=2):
    scores = {v.name: random.normal(size=(len(v.states), random.integers(1, 3))) for v in variables}
    width, count = sum(table.shape[1] for table in scores.values()), classes * components
    roots = random.normal(size=(random.choice([1, count]), width, width))
    scales, means = roots @ roots.mT / width + 0.2 * np.eye(width), random.normal(0, 0.5, (count, width))
    weights = random.dirichlet(np.full(count, 3))
    return Density(scores, tuple(range(classes)) * components, weights, means, scales, random.uniform(3, 30))


def random_blends(random, members, features, classes):
    """A pooling with a density, whose exponents depend on what is known."""
    *partial, whole = [
        Blend(known, random.uniform(0, 1, members + 1), random.normal(0, 0.3, classes))
        for known in (0, 0.4, 1)
    ]
    information = {feature.name: random.uniform(0.1, 1) for feature in features}
    densities = (random_density(random, features, classes),)
    return Pooling(whole.exponents, whole.bias, densities, tuple(partial), information)


def random_model(seed):
    """One network with zeros, a mixture of several, or a pooled ensemble. The target is `v0`."""
    random = np.random.default_rng(seed)
    if seed % 3 == 2:
        return random_ensemble(random)
    first = random_network(random)
    if seed % 3 == 0:
        return Model.of_network(first, "v0")
    count = len(first.variables)
    others = [with_random_tables(random, first.variables, random_graph(random, count), 0.25) for _ in "ab"]
    members = tuple(map(Member, [first, *others], random.dirichlet([2, 2, 2])))
    return Model(first.variables, members, "v0", first.variables[0].states)


def random_ensemble(random):
    """Members leave variables out and join bins, and one of them may have no weight."""
    target, plain = plain_variables(random.integers(2, 4, 2))
    numeric = [binned(f"v{at}", range(random.integers(1, 4)), bool(random.integers(2))) for at in (2, 3, 4)]
    weights = random.dirichlet([2, 2, 2]) * [1, 1, random.integers(2)]
    members = []
    for weight in weights / weights.sum():
        coarse = [binned(v.name, [c for c in v.cuts if random.random() < 0.6], v.gap_state) for v in numeric]
        kept = [variable for variable in (plain, *coarse) if random.random() < 0.8]
        parents = [(*others, len(kept)) for others in random_graph(random, len(kept), 2)]
        members.append(Member(with_random_tables(random, [*kept, target], [*parents, ()]), weight))
    variables = (target, plain, *numeric)
    model = Model(
        variables,
        tuple(members),
        "v0",
        target.states,
        tuple(Column(v.name, "categorical" if v.cuts is None else "numeric") for v in variables),
        {v.name: random.dirichlet(np.full(len(v.states), 2.0)) for v in variables[1:]},
        random_pooling(random, len(members), len(target.states))
        if random.integers(3) == 0
        else random_blends(random, len(members), variables[1:], len(target.states)),
    )
    check_model(model)
    return model


def random_case(model, random):
    """Evidence and likelihoods, which may be impossible and may fall on the same node."""
    evidence, likelihoods = {}, {}
    for variable in model.variables:
        if random.random() < 0.3:
            evidence[variable.name] = variable.states[random.integers(len(variable.states))]
        if random.random() < 0.2:
            weights = 3 * random_table(random, (len(variable.states),), 0.2)
            likelihoods[variable.name] = dict(zip(variable.states, weights.tolist(), strict=True))
    return evidence, likelihoods


def grid(side, states=2, seed=0):
    """Each node depends on the one above and the one to its left, so the tree is as wide as a side."""
    parents = [[node - side] * (node >= side) + [node - 1] * (node % side > 0) for node in range(side * side)]
    return with_random_tables(np.random.default_rng(seed), plain_variables([states] * side**2), parents)
