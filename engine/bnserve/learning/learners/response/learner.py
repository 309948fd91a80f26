"""The default learner for a number: a response for the target, and the backbone for all else."""

from dataclasses import replace

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.model import Member
from bnserve.core.pooling import Pooling
from bnserve.errors import BnserveError
from bnserve.learning.control import Control
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.state_table import StateTable, code_type
from bnserve.learning.discretize.binning import numeric_variable
from bnserve.learning.discretize.cuts import cut_values, quantile_positions
from bnserve.learning.learners.ensemble.backbone import fit_backbone, search_backbone
from bnserve.learning.learners.ensemble.learner import EnsembleOptions
from bnserve.learning.learners.response.bags import deal_bags
from bnserve.learning.learners.response.fitting import fit_response
from bnserve.learning.problem import TrainingProblem
from bnserve.learning.results import Fitted, Report

# With the coarse cuts, these still fit in a byte.
_EVEN_BINS = 216
_TAIL_POSITIONS = 2 ** np.arange(12)


def learn(problem: TrainingProblem, options: EnsembleOptions, control: Control) -> Fitted:
    if options != EnsembleOptions():
        raise BnserveError("The ensemble's options are for a class. With a numeric target it takes none.")
    data = problem.states(control.step(0.0, 0.1, "discretize"), own_bins=True)
    control = replace(control, seed=0)  # One table gives one model, as for a class.
    graph = search_backbone(data, control.step(0.1, 0.2, "structure").with_time_share(0.3))
    fitting = control.step(0.2, 1.0, "tables")
    backbone = fit_backbone(graph, fitting.part(0, 0))
    alone = Fitted(backbone.variables, (Member(backbone),))
    if not data.features or len(problem.distribution.values) == 1:
        return alone

    fine = _with_fine_target(data, problem)
    coarse_cuts, fine_cuts = (one.variables[data.class_node].cuts or () for one in (data, fine))
    used, bags = deal_bags(fine, np.searchsorted(fine_cuts, coarse_cuts) + 1, control.rng(0))
    if not bags:
        return alone
    nodes = {one.name: node for node, one in enumerate(fine.variables)}
    shares = {one.name: _shares(fine, nodes[one.name]) for one in used.variables}
    response = fit_response(used, bags, shares, fitting)
    named = {
        one.name: numeric_variable(one.name, one.cuts, one.gap_state) for one in used.variables if one.cuts
    }
    variables = tuple(named.get(one.name, one) for one in backbone.variables)
    pooling = Pooling(np.zeros(1), np.zeros(len(fine_cuts) + 1), response=response)
    steps = {
        "location_steps": sum(len(one.location.tables) - 1 for one in response.surfaces),
        "spread_steps": sum(len(one.spread.tables) - 1 for one in response.surfaces),
    }
    return Fitted(variables, alone.members, shares, pooling, Report(steps, details=steps))


def _shares(data: StateTable, node: int) -> Floats:
    """Hardly smoothed: half a row in each of hundreds of bins would take much from a mass at zero."""
    counts = count_family(data, (node,))[: data.sizes[node]]
    counts = counts / (counts.sum() or 1) + 1e-7
    return np.asarray(counts / counts.sum())


def _with_fine_target(data: StateTable, problem: TrainingProblem) -> StateTable:
    """The target in bins of equal weight, as well as at the cuts that it has.

    The outer two are halved again and again, so that an extreme value shares its bin with no ordinary one.
    """
    target, values = data.variables[data.class_node], problem.distribution.values
    even = quantile_positions(problem.distribution.totals, _EVEN_BINS)
    low, high = _TAIL_POSITIONS, len(values) - _TAIL_POSITIONS
    positions = np.concatenate([low[low < even[0]], even, high[high > even[-1]]])
    cuts = np.union1d(cut_values(positions, values, values), target.cuts or ())
    variables, slots = list(data.variables), data.slots.copy()
    variables[data.class_node] = replace(target, states=("",) * (len(cuts) + 1), cuts=tuple(cuts.tolist()))
    slots[data.class_node] = len(cuts) + 1
    codes = data.codes.astype(np.promote_types(data.codes.dtype, code_type(len(cuts) + 1)))
    codes[data.class_node] = cuts.searchsorted(problem.truth_of(problem.rows))
    return replace(data, variables=tuple(variables), codes=codes, slots=slots)
