"""The slow, obvious twin of all inference: a model's whole joint distribution as one array."""

import numpy as np
from scipy.special import softmax

from bnserve.core.model import state_map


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
        logs = np.log([marginal(one, target) for one in joints])
        pooled = softmax(model.pooling.bias + model.pooling.exponents @ logs)
        joint = joint * along(joint, target, pooled * joint.sum() / marginal(joint, target))
    return weighed(model, joint, [model.target], evidence, likelihoods)


def posterior(model, name, evidence=(), likelihoods=()):
    values = marginal(joint_with(model, evidence, likelihoods), model.index[name])
    return values / values.sum()
