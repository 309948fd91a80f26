"""The parameters that move a posterior most, and the changes to one of them that would reach a goal.

If a parameter moves by d, a posterior p becomes (p + a d) / (1 + b d), exactly (Castillo, Gutiérrez and Hadi
1997). The slopes a and b of all parameters come from one pass, so every figure here is a formula in them.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from bnserve.core.kernels import Flags, Floats, Ints, kernel
from bnserve.core.model import Model
from bnserve.errors import BnserveError, quote
from bnserve.inference.causal.interventions import intervene
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.derivatives import posterior_derivatives
from bnserve.inference.mixture import Mixture
from bnserve.inference.questions.cases import CaseReader, is_amount
from bnserve.inference.questions.conflicts import check_possible
from bnserve.inference.sensitivity.entries import Name, names_of, slopes

MAX_PARAMETERS = 100_000
# A derivative that is this small a share of its terms is what rounding has left of zero.
_ROUNDING = 1e-11
_LEAST_EVIDENCE = 1e-9
# Evidence that a zero in some table rules out has a derivative beyond this, or none.
_VAST = 1e30


@dataclass(slots=True)
class Parameter:
    """The entry P(`node` = `state` | `given`), which is now `value`.

    `lowered` and `raised` are the answer once that has moved down or up by the spread, or as far as it can.
    """

    node: str
    state: str
    given: dict[str, str]
    value: float
    derivative: float
    lowered: float
    raised: float


@dataclass(slots=True)
class Change:
    """An entry that would reach the goal if it were `needed`, and not `value`.

    `distance` is the change in its log odds, which bounds that of any posterior (Chan and Darwiche 2005).
    It is None for a change from or to certainty.
    """

    node: str
    state: str
    given: dict[str, str]
    value: float
    needed: float
    distance: float | None


@dataclass(frozen=True)
class Sensitivity:
    """Of the `posterior` that `target` is `state`. In all, `count` parameters move it."""

    target: str
    state: str
    posterior: float
    count: int
    spread: float
    parameters: tuple[Parameter, ...]
    goal: float | None
    changes: tuple[Change, ...]
    exact: bool
    warnings: tuple[str, ...]


class _Curves(NamedTuple):
    """The posterior as a function of each cell. Only the `cells` move it."""

    posterior: float
    cells: Ints
    values: Floats
    derivatives: Floats
    evidence_slopes: Floats
    name: Callable[[Ints], list[Name]]


def sensitivity(
    mixture: Mixture,
    reader: CaseReader,
    target: str,
    state: Any,
    case: Evidence,
    settings: Mapping[int, int],
    goal: float | None,
    spread: float,
    limit: int,
) -> Sensitivity:
    model, node = mixture.model, reader.node(target)
    check_settings(goal, spread, limit)
    _check_model(model, node)
    variable, wanted = model.variables[node], reader.encoder.state_of(node, state)
    if wanted < 0:
        raise BnserveError(f"Name the state of {quote(variable.name)} whose posterior is in question.")
    mixture, case, warnings = intervene(mixture, case, settings, [node])
    curves = _curves(mixture, case, node, wanted, [*settings, *model.members[0].network.decisions])
    changes = () if goal is None else _changes(curves, goal, limit)
    if goal is not None and not changes:
        warnings += (f"No change to a single parameter brings the posterior to {goal:g}.",)
    return Sensitivity(
        target=variable.name,
        state=variable.states[wanted],
        posterior=curves.posterior,
        count=len(curves.cells),
        spread=spread,
        parameters=_parameters(curves, spread, limit),
        goal=goal,
        changes=changes,
        exact=True,
        warnings=warnings,
    )


def _curves(mixture: Mixture, case: Evidence, node: int, state: int, fixed: Iterable[int]) -> _Curves:
    tree, tables = mixture.members[0].solver.tree, mixture.members[0].solver.tables
    own_case = case if tree.sizes == mixture.sizes else mixture.members[0].binned(case)[0]
    with np.errstate(invalid="ignore"):
        found = posterior_derivatives(tree, tables, own_case, node, state)
    if not found.of_evidence.max() < _VAST:
        check_possible(mixture, case, mixture.marginals(case))
    joint = slopes(tree, tables.values, found.of_joint, node, state)
    evidence = slopes(tree, tables.values, found.of_evidence, node, state)
    derivatives, moves = _of_ratio(found.posterior, joint, evidence, found.of_joint)
    for other in fixed:
        moves[tree.graph.table_starts[other] : tree.graph.table_starts[other + 1]] = False
    name = partial(names_of, mixture.model.variables, tree)
    return _Curves(found.posterior, moves.nonzero()[0], tables.values, derivatives, evidence, name)


@kernel
def _of_ratio(posterior: float, joint: Floats, evidence: Floats, terms: Floats) -> tuple[Floats, Flags]:
    """The posterior's derivatives, and which of them are more than rounding."""
    derivatives, moves = np.empty(len(joint)), np.empty(len(joint), np.bool_)
    for cell in range(len(joint)):
        derivatives[cell] = joint[cell] - posterior * evidence[cell]
        moves[cell] = abs(derivatives[cell]) > _ROUNDING * (terms[cell] + abs(joint[cell]))
    return derivatives, moves


def _parameters(curves: _Curves, spread: float, limit: int) -> tuple[Parameter, ...]:
    top = curves.cells[_least(-np.abs(curves.derivatives[curves.cells]), limit)]
    figures = curves.values[top], curves.derivatives[top], curves.evidence_slopes[top]
    return moved_parameters(curves.name(top), *figures, curves.posterior, spread, (0.0, 1.0))


def moved_parameters(
    names: Iterable[Name],
    values: Floats,
    derivatives: Floats,
    evidence_slopes: Floats,
    answer: float,
    spread: float,
    bounds: tuple[float, float] = (-np.inf, np.inf),
) -> tuple[Parameter, ...]:
    """Each with what becomes of the `answer`, which rounding may not take past its `bounds`."""
    moves = np.array([-np.minimum(spread, values), np.minimum(spread, 1 - values)])
    after = answer + derivatives * moves / np.maximum(1 + evidence_slopes * moves, _LEAST_EVIDENCE**2)
    figures = zip(names, values.tolist(), derivatives.tolist(), *after.clip(*bounds).tolist(), strict=True)
    return tuple(Parameter(*name, *own) for name, *own in figures)


def _changes(curves: _Curves, goal: float, limit: int) -> tuple[Change, ...]:
    cells, gap = curves.cells, goal - curves.posterior
    values, evidence_slopes = curves.values[cells], curves.evidence_slopes[cells]
    with np.errstate(divide="ignore", invalid="ignore"):
        moves = gap / (curves.derivatives[cells] - gap * evidence_slopes)
        needed = (values + moves).clip(0, 1)
        reaches = (np.abs(values + moves - needed) < _ROUNDING) & (
            1 + evidence_slopes * moves > _LEAST_EVIDENCE
        )
        distances = np.where(
            needed == values, 0.0, np.abs(np.log(needed / values * (1 - values) / (1 - needed)))
        )
    places = np.flatnonzero(reaches)[_least(distances[reaches], limit)]
    figures = np.array([values, needed, distances]).T[places].tolist()
    return tuple(
        Change(*name, value, new, distance if distance < np.inf else None)
        for name, (value, new, distance) in zip(curves.name(cells[places]), figures, strict=True)
    )


def _least(values: Floats, count: int) -> Ints:
    """The places of the least few, in order."""
    places = np.sort(values.argpartition(count)[:count]) if count < len(values) else np.arange(len(values))
    return places[values[places].argsort(kind="stable")]


def _check_model(model: Model, node: int) -> None:
    if len(model.members) > 1 or model.pooling is not None:
        raise BnserveError(
            f"Sensitivity is to the tables of one network, but this model combines {len(model.members)}. "
            "Train a single network, such as 'tan' or 'bayesian_search', or export one member and import "
            "it. To see which findings move this model's answer, use explain."
        )
    if (name := model.variables[node].name) not in model.members[0].network.index:
        raise BnserveError(f"The model's network leaves {quote(name)} out, so no table moves it.")


def check_settings(goal: Any, spread: Any, limit: Any) -> None:
    if goal is not None and not (is_amount(goal) and goal <= 1):
        raise BnserveError(f"`goal` must be a probability, from 0 to 1, not {quote(goal)}.")
    if not (is_amount(spread) and 0 < spread <= 1):
        raise BnserveError(f"`spread` must be above 0 and at most 1, not {quote(spread)}.")
    if not (is_amount(limit) and isinstance(limit, Integral) and 1 <= int(limit) <= MAX_PARAMETERS):
        raise BnserveError(
            f"`limit` must be a whole number from 1 to {MAX_PARAMETERS:,}, not {quote(limit)}."
        )
