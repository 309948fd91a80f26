"""The default learner. It fits each source of evidence, and then learns how much each counts.

| Source | What it is good at |
|---|---|
| `backbone` | The whole table, and rows of which little is known |
| `members` | Interactions, thresholds and categories |
| `densities` | Smooth and additive effects |
| `correctors` | What the others, blended, still get wrong |
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bnserve.core.density import Density
from bnserve.core.kernels import Floats
from bnserve.core.model import Member, state_map
from bnserve.core.network import Network
from bnserve.core.options import option
from bnserve.core.pooling import Blend, Pooling
from bnserve.evaluation.folds import TRAINING_ONLY, Folds
from bnserve.learning.control import Control
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.binning import numeric_variable
from bnserve.learning.learners.ensemble.backbone import fit_backbone, search_backbone
from bnserve.learning.learners.ensemble.bags import BAGS, Bagging, density_scorer, network_scorer
from bnserve.learning.learners.ensemble.blending import (
    CORRECTORS,
    KNOTS,
    LINEAR,
    Sources,
    blend_partial_rows,
    blend_whole_rows,
)
from bnserve.learning.learners.ensemble.correctors import Corrector, fit_correctors
from bnserve.learning.learners.ensemble.densities import DensityFitter, fit_clustered, fit_linear
from bnserve.learning.learners.ensemble.members import draw_members
from bnserve.learning.parameters.counted import state_shares
from bnserve.learning.problem import TrainingProblem
from bnserve.learning.results import Fitted, Report, Understudy

# The bins of a number are no wider than this, in standard deviations of a density's scores.
_SCORE_STEP = 0.15
_POWERS = ("backbone_power", "power", "linear_power", "clustered_power")


@dataclass(frozen=True)
class EnsembleOptions:
    members: int = option(16, "The networks that are drawn.", at_least=1, at_most=128)
    max_parents: int = option(8, "The most parents of a feature, besides the class.", at_least=0, at_most=12)
    max_correctors: int = option(
        128,
        "The most small networks that correct the members. Held-out rows decide.",
        at_least=0,
        at_most=1000,
    )


def learn(problem: TrainingProblem, options: EnsembleOptions, control: Control) -> Fitted:
    data = problem.states(control.step(0.0, 0.1, "discretize"), own_bins=True)
    if data.weights is not None and data.groups is None and not data.tallied:
        # Whatever its weight, a row is left out whole, or it would be predicted from the rest of itself.
        data = replace(data, groups=np.arange(data.rows))
    # The draws are only there to make the members differ. One table gives one model, whatever the seed.
    control = replace(control, seed=0)
    bagging, searching = Bagging.of(data, control.rng(0)), control.step(0.1, 0.5, "structure")
    graph = search_backbone(bagging.data, searching.part(0, 0.3).with_time_share(0.3))
    drawn = draw_members(bagging, options.members, options.max_parents, searching.part(0.3, 1))

    fitting = control.step(0.5, 1.0, "tables")
    fitters = [DensityFitter(bagging, fit) for fit in (fit_linear, fit_clustered)]
    backbones = [fit_backbone(graph, fitting.part(0, 0), bag.rows) for bag in bagging.bags]
    on_bags = [fitter.on_bags(fitting.part(0, 0)) for fitter in fitters]
    sources = Sources(
        backbone=[network_scorer(data, [backbone]) for backbone in backbones],
        members=[network_scorer(data, networks) for networks in drawn.on_bags],
        densities=[[density_scorer(data, density) for density in own] for own in on_bags],
    )
    exponents, bias, posteriors = blend_whole_rows(bagging, sources, drawn.left_out)
    correctors = fit_correctors(bagging.scored, posteriors, options.max_correctors, fitting.part(0.2, 0.8))
    exponents, biases = blend_partial_rows(bagging, sources, correctors, exponents, bias, control.rng(3))

    used = [kind for kind in range(len(fitters)) if exponents[:, LINEAR + kind].any()]
    pooled = partial(_pooled, bagging, exponents, biases)
    whole = pooled(
        fit_backbone(graph, fitting.part(0.9, 1)),
        drawn.networks,
        {kind: fitters[kind].on_all(fitting.part(1, 1)) for kind in used},
        correctors,
    )
    first_bag = pooled(backbones[0], drawn.on_bags[0], {kind: on_bags[kind][0] for kind in used}, ())
    powers = dict(zip(_POWERS, exponents[-1, :CORRECTORS].tolist(), strict=True))
    return replace(
        _on_common_bins(data, whole),
        report=Report({"members": len(drawn.networks), "correctors": len(correctors), **powers}),
        understudy=_understudy(problem, bagging, first_bag),
    )


def _pooled(
    bagging: Bagging,
    exponents: Floats,
    biases: Floats,
    backbone: Network,
    members: Sequence[Network],
    densities: Mapping[int, Density],
    correctors: Sequence[Corrector],
) -> Fitted:
    """The sources as a model on the fine grid, under `exponents[knot, source]` and `biases[knot, class]`."""
    data, count = bagging.data, len(members)
    of_backbone, of_members, *of_densities, of_correctors = exponents.T
    of_networks = np.array([of_backbone, *[of_members / count] * count, *[of_correctors] * len(correctors)]).T

    # Each network's posterior holds its own class prior. The bias takes those out, and puts in the table's.
    target = data.variables[data.class_node].name
    priors = [network.tables[network.index[target]] for network in (backbone, *members)]
    priors += [corrector.class_prior for corrector in correctors]
    biases = biases + (np.log(state_shares(data, data.class_node)) - of_networks @ np.log(priors))
    of_all = np.column_stack([of_networks, *(of_densities[kind] for kind in densities)])
    *partly, whole = map(Blend, KNOTS.tolist(), of_all, biases)

    names = [data.variables[node].name for node in data.features]
    information = dict(zip(names, bagging.information.tolist(), strict=True))
    pooling = Pooling(whole.exponents, whole.bias, tuple(densities.values()), tuple(partly), information)
    others = (*members, *(corrector.network for corrector in correctors))
    return Fitted(data.variables, (Member(backbone), *(Member(one, 0.0) for one in others)), pooling=pooling)


def _understudy(problem: TrainingProblem, bagging: Bagging, first_bag: Fitted) -> Understudy | None:
    """Bags cannot stand for the folds of a tally, whose rows they part, or for folds in time."""
    lacking = np.count_nonzero(bagging.absent_from == 0)
    if problem.training.tallied or problem.training.times is not None or lacking in (0, bagging.data.rows):
        return None
    numbers = np.full(bagging.data.rows, TRAINING_ONLY)
    numbers[bagging.scored_rows] = bagging.absent_from
    return Understudy(first_bag, Folds(problem.training, numbers, BAGS, "the ensemble's bags"))


def _on_common_bins(data: StateTable, fitted: Fitted) -> Fitted:
    """With each variable on only the cuts that are needed, each state's share, and the densities on those."""
    assert fitted.pooling is not None
    networks, densities = [member.network for member in fitted.members], fitted.pooling.densities
    used: dict[str, set[float]] = {}
    for variable in (variable for network in networks for variable in network.variables):
        used.setdefault(variable.name, set()).update(variable.cuts or ())
    scores = {name: table for density in densities for name, table in density.scores.items()}
    variables, shares = list(data.variables), {}
    for node, fine in enumerate(data.variables):
        if node in data.adjustable and fine.cuts:
            if fine.name in scores:
                steps = np.diff(scores[fine.name][: data.bins(node), 0] // _SCORE_STEP)
                used[fine.name].update(np.array(fine.cuts)[steps != 0].tolist())
            variables[node] = numeric_variable(fine.name, sorted(used[fine.name]), fine.gap_state)
        counts = count_family(data, (node,))[: len(fine.states)] + 1e-9
        states = state_map(fine, variables[node])
        merged = np.bincount(states, counts)
        shares[fine.name] = (merged + 1e-3) / (merged + 1e-3).sum()
        if fine.name in scores:
            columns = [np.bincount(states, counts * column) / merged for column in scores[fine.name].T]
            scores[fine.name] = np.column_stack(columns)
    rebinned = (replace(one, scores={name: scores[name] for name in one.scores}) for one in densities)
    return Fitted(
        tuple(variables), fitted.members, shares, replace(fitted.pooling, densities=tuple(rebinned))
    )
