"""The slow, obvious twin of all inference: a model's whole joint distribution as one array."""

import numpy as np
from scipy.special import softmax
from scipy.stats import multivariate_t

from bnserve.core.model import state_map
from bnserve.inference.classify.densities import LEAST_RATIO


def member_joint(model, network):
    states = np.indices([len(variable.states) for variable in model.variables])
    joint, bins = np.ones(states.shape[1:]), {}
    for fine, state in zip(model.variables, states, strict=True):
        node = network.index.get(fine.name)
        holder = np.zeros(len(fine.states), int) if node is None else state_map(fine, network.variables[node])
        shares = model.shares.get(fine.name, np.ones(len(fine.states)))
        joint *= (shares / np.bincount(holder, shares)[holder])[state]
        bins[node] = holder[state]
    for node, table in enumerate(network.tables):
        joint *= table[tuple(bins[other] for other in (*network.parents[node], node))]
    return joint


def marginal(joint, *nodes):
    return np.einsum(joint, range(joint.ndim), nodes)


def along(joint, node, values):
    return np.reshape(values, [-1 if axis == node else 1 for axis in range(joint.ndim)])


def weighed(model, joint, names, evidence, likelihoods):
    for name in names:
        node = model.index[name]
        states = model.variables[node].states
        if name in evidence:
            joint = joint * along(joint, node, [state == evidence[name] for state in states])
        if name in likelihoods:
            joint = joint * along(joint, node, [likelihoods[name][state] for state in states])
    return joint


def density_ratios(density, seen):
    """P(class | evidence) / P(class). `seen` maps names to the model's state numbers."""
    known = np.concatenate([[name in seen] * table.shape[1] for name, table in density.scores.items()])
    point = np.concatenate([table[seen.get(name, 0)] for name, table in density.scores.items()])[known]
    logs = np.log(density.weights)
    for component, mean in enumerate(density.means if known.any() else ()):
        scale = density.scales[min(component, len(density.scales) - 1)][np.ix_(known, known)]
        logs[component] += multivariate_t(mean[known], scale, density.degrees_of_freedom).logpdf(point)
    prior = np.bincount(density.classes, density.weights) / density.weights.sum()
    return np.bincount(density.classes, softmax(logs)) / prior


def pooled_posterior(model, member_scores, seen):
    """From each member's P(class, evidence)."""
    pooling = model.pooling

    def beyond_the_best(names):
        return sum(sorted(pooling.information.get(name, 0) for name in names if name in model.features)[:-1])

    known = beyond_the_best(seen) / beyond_the_best(model.features) if pooling.partial else 1
    knots = [blend.known for blend in pooling.blends]
    logs = np.log([*member_scores, *(density_ratios(one, seen) + LEAST_RATIO for one in pooling.densities)])
    logits = np.array([blend.bias + blend.exponents @ logs for blend in pooling.blends])
    return softmax([np.interp(known, knots, of_class) for of_class in logits.T])


def joint_with(model, evidence=(), likelihoods=()):
    """P(state, evidence) for every joint state of the model's variables."""
    features = [name for name in model.index if name != model.target]
    joints = [
        weighed(model, member_joint(model, member.network), features, evidence, likelihoods)
        for member in model.members
    ]
    joint = sum(member.weight * one for member, one in zip(model.members, joints, strict=True))
    if model.target is None:
        return joint
    target = model.index[model.target]
    if model.pooling is not None and joint.any():
        seen = {v.name: v.states.index(evidence[v.name]) for v in model.variables if v.name in evidence}
        if model.pooling.partial:
            # A likelihood acts through the mixture alone, unless it leaves only one state.
            for name in {*likelihoods} - {*seen}:
                if len(possible := np.flatnonzero([*likelihoods[name].values()])) == 1:
                    seen[name] = possible[0]
            hard = {name: model.variables[model.index[name]].states[state] for name, state in seen.items()}
            joints = [
                weighed(model, member_joint(model, one.network), features, hard, ()) for one in model.members
            ]
        scores = np.array([marginal(one, target) for one in joints])
        mixed = [member.weight for member in model.members] @ scores
        joint = joint * along(joint, target, pooled_posterior(model, scores, seen) * mixed.sum() / mixed)
    return weighed(model, joint, [model.target], evidence, likelihoods)


def posterior(model, name, evidence=(), likelihoods=()):
    values = marginal(joint_with(model, evidence, likelihoods), model.index[name])
    return values / values.sum()
