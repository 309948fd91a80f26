"""The two stages of `ensemble`: draw the members; then weigh their product and correct it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from bnserve.core.kernels import Codes, Floats, Ints
from bnserve.core.model import Member, Pooling, state_map
from bnserve.core.network import Network, Variable
from bnserve.core.options import option
from bnserve.learning.control import Control
from bnserve.learning.counting.families import count_family
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.binning import numeric_variable
from bnserve.learning.discretize.cuts import quantile_positions
from bnserve.learning.learners.ensemble.correctors import fit_correctors
from bnserve.learning.learners.ensemble.members import Bag, draw_member
from bnserve.learning.parameters.counted import state_shares
from bnserve.learning.parameters.left_out import Singles, left_out_prior, of_true_class, posteriors_of
from bnserve.learning.problem import TrainingProblem
from bnserve.learning.results import Fitted, Report

_BAGS = 4
_MOST_BAG_ROWS = 150_000
_MOST_SCORED_ROWS = 200_000
_MOST_SCORES = 2_000_000
_CALIBRATION_SCORES = 100_000
_MOST_CELLS = 2**24
_MOST_MEMBER_CELLS = 2**21
# A higher power would sharpen complete rows, but be overconfident on rows with gaps. Correctors do it safely.
_POWERS = (0.001, 1.25)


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


@dataclass(frozen=True, eq=False)
class DrawnMembers:
    """`scores[bag, class, row]` is the mean leave-one-out score, on `scored`, of each bag's members.

    Bag `b` holds every row of `scored` but those at `b`, `b + 4` and so on.
    """

    data: StateTable
    networks: list[Network]
    scored: StateTable
    scores: Singles


def learn(problem: TrainingProblem, options: EnsembleOptions, control: Control) -> Fitted:
    data = problem.states(control.step(0.0, 0.1, "discretize"), own_bins=True)
    drawn = draw_members(data, options, control.step(0.1, 0.6, "structure"))
    return pool_and_correct(drawn, options, control.step(0.6, 1.0, "tables"))


def draw_members(data: StateTable, options: EnsembleOptions, control: Control) -> DrawnMembers:
    rng, classes = control.rng(0), int(data.sizes[data.class_node])
    shuffled = rng.permutation(data.rows)
    scored_rows = shuffled[: min(_MOST_SCORED_ROWS, _MOST_SCORES // classes)]
    count = min(_BAGS, options.members)
    turns = np.arange(data.rows) % _BAGS
    bags = [Bag(data, np.sort(shuffled[turns != bag][:_MOST_BAG_ROWS])) for bag in range(count)]
    bags = [bag if len(bag.rows) else Bag(data, shuffled) for bag in bags]
    most_cells = min(_MOST_MEMBER_CELLS, _MOST_CELLS // options.members)

    def draw_bag(bag: int) -> tuple[list[Network], Singles]:
        networks: list[Network] = []
        total = np.zeros((classes, len(scored_rows)), np.float32)
        numbers = range(bag, options.members, count)
        for number in numbers:
            if number and control.out_of_time():
                break
            control.report((bag + len(networks) / len(numbers)) / count)
            network, scores = draw_member(
                bags[bag], number, scored_rows, options.max_parents, most_cells, control.seed
            )
            networks.append(network)
            total += scores
        return networks, total / np.float32(max(len(networks), 1))

    filled = takewhile(lambda drawn: drawn[0], control.map(draw_bag, range(count)))
    networks, scores = zip(*filled, strict=True)
    return DrawnMembers(
        data=data,
        networks=[network for own in networks for network in own],
        scored=data.take(scored_rows),
        scores=np.array(scores),
    )


def pool_and_correct(drawn: DrawnMembers, options: EnsembleOptions, control: Control) -> Fitted:
    data, count = drawn.data, len(drawn.networks)
    prior = left_out_prior(data, drawn.scored)
    power = _honest_power(drawn, prior)
    posteriors = posteriors_of(prior + power * drawn.scores.mean(axis=0, dtype=np.float64))
    correctors = fit_correctors(
        drawn.scored, np.ascontiguousarray(posteriors.T), options.max_correctors, control
    )

    # With nothing observed, every member gives its own class prior. The bias leaves the table's.
    bias = (1 - power) * np.log(state_shares(data, data.class_node))
    bias -= sum(np.log(corrector.class_prior) for corrector in correctors)
    pooling = Pooling(np.array([power / count] * count + [1.0] * len(correctors)), bias)
    members = [Member(network, 1 / count) for network in drawn.networks]
    members += [Member(corrector.network, 0.0) for corrector in correctors]
    variables, shares = _common_variables(data, [member.network for member in members])
    report = Report({"members": count, "correctors": len(correctors), "power": power})
    return Fitted(variables, tuple(members), shares, pooling, report)


def _honest_power(drawn: DrawnMembers, prior: Singles) -> float:
    """The power of the members' geometric mean that will predict new rows best.

    Leaving a row out of the counts does not undo its say in the choice of features, cuts and parents. How
    much that flatters is measured between members that had the row in their bag and those that did not.
    """
    bags, classes, rows = drawn.scores.shape
    some = np.arange(min(rows, _CALIBRATION_SCORES // classes))
    labels, turns = drawn.scored.codes[drawn.data.class_node], some % _BAGS

    def power_under(scoring_bags: Ints) -> float:
        own = some[scoring_bags < bags]
        return _best_power(prior[:, own], drawn.scores[scoring_bags[own], :, own].T, labels[own])

    together = _best_power(prior[:, some], drawn.scores[:, :, some].mean(axis=0), labels[some])
    without, within = power_under(turns), power_under((turns + 1) % _BAGS)
    return max(together * min(without / within, 1.0), _POWERS[0])


def _best_power(prior: Singles, scores: Singles, labels: Codes) -> float:
    """Minimise the log loss of `prior + power * scores`, with a slight pull towards one, by bisection."""
    scores = scores - of_true_class(scores, labels)
    low, high = _POWERS
    for _ in range(10):
        power = (low * high) ** 0.5
        slope = np.vdot(posteriors_of(prior + np.float32(power) * scores), scores) + power - 1
        low, high = (power, high) if slope < 0 else (low, power)
    return float((low * high) ** 0.5)


def _common_variables(
    data: StateTable, networks: Sequence[Network]
) -> tuple[tuple[Variable, ...], dict[str, Floats]]:
    """Each variable on the union of the networks' cuts, and the share of the rows in each of its states."""
    used: dict[str, set[float]] = {}
    for variable in (variable for network in networks for variable in network.variables):
        used.setdefault(variable.name, set()).update(variable.cuts or ())
    variables, shares = list(data.variables), {}
    for node, fine in enumerate(data.variables):
        counts = count_family(data, (node,))[: len(fine.states)]
        if node in data.adjustable and fine.cuts:
            median = fine.cuts[quantile_positions(counts[: data.bins(node)], 2)[0] - 1]
            variables[node] = numeric_variable(
                fine.name, sorted(used.get(fine.name) or [median]), fine.gap_state
            )
        merged = np.bincount(state_map(fine, variables[node]), counts) + 0.5
        shares[fine.name] = merged / merged.sum()
    return tuple(variables), shares
