"""Posteriors of any nodes, given evidence and likelihoods."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.network import Variable
from bnserve.errors import BnserveError, LimitError
from bnserve.inference.amounts import ByPoint, Points, limits_of, quantile_levels
from bnserve.inference.causal.interventions import intervene
from bnserve.inference.evidence import Columns, Evidence
from bnserve.inference.exact.junction_tree import check_steps
from bnserve.inference.intervals.credible import Intervals, half_width
from bnserve.inference.mixture import Mixture
from bnserve.inference.questions.cases import CaseReader, Likelihoods, Row
from bnserve.inference.questions.conflicts import check_possible
from bnserve.inference.questions.joints import joint_posterior, nested
from bnserve.inference.solver import Marginals

MAX_ANSWER_CELLS = 2**21
MAX_CASE_CELLS = 2**24
_FEW_SAMPLES = 100

Posteriors = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Answer:
    """`log_probability` is the natural log of P(evidence). Only an inexact answer has errors.

    `joint` has a level of states for each node that it was asked for, in that order.
    `intervals` have `(low, high)` for each of the `posteriors`, on request.
    Each numeric node that is neither observed nor set has its mean in `means`, its `quantiles` by level, and
    its chances of being `above` the limits that were asked for.
    """

    posteriors: Posteriors
    log_probability: float
    exact: bool = True
    standard_errors: Posteriors | None = None
    log_probability_error: float | None = None
    warnings: tuple[str, ...] = ()
    joint: dict[str, Any] | None = None
    intervals: dict[str, dict[str, tuple[float, float]]] | None = None
    means: dict[str, float] = field(default_factory=dict)
    quantiles: dict[str, ByPoint] = field(default_factory=dict)
    above: dict[str, ByPoint] = field(default_factory=dict)


class IntervalRequest(NamedTuple):
    intervals: Intervals
    level: float


def query(
    mixture: Mixture,
    reader: CaseReader,
    cells: Row | None,
    likelihoods: Likelihoods | None,
    targets: Iterable[str] | None,
    do: Row | None = None,
    joint: Iterable[str] | None = None,
    interval: IntervalRequest | None = None,
    quantiles: Points | None = None,
    above: Points | None = None,
) -> Answer:
    together = [] if joint is None else reader.nodes(joint, "`joint`")
    asked = _nodes(reader, targets) or together
    case, columns = reader.one(cells, likelihoods), _columns(mixture, asked)
    settings = reader.settings(do)
    mixture, case, warnings = intervene(mixture, case, settings, asked + together)
    pooled = mixture.pooled(case)
    found = mixture.marginals(pooled, columns)
    check_possible(mixture, case, found)
    (numbers,) = reader.numeric.by_name(columns, found.posteriors, case.codes, quantiles, above)
    answer = _answer([mixture.model.variables[node] for node in columns.nodes], found, 0, warnings, numbers)
    if interval is not None:
        (answer,) = _with_intervals([answer], interval, mixture, settings, case, columns, found)
    return _with_joint(answer, mixture, pooled, together) if together else answer


def query_batch(
    mixture: Mixture,
    reader: CaseReader,
    cases: Sequence[Mapping[str, Any]],
    targets: Iterable[str] | None,
    do: Row | None = None,
    interval: IntervalRequest | None = None,
    quantiles: Points | None = None,
    above: Points | None = None,
) -> list[Answer]:
    if not isinstance(cases, list | tuple):
        raise BnserveError("The cases must be a list of objects with `evidence` and `likelihoods`.")
    asked = _nodes(reader, targets)
    columns = _columns(mixture, asked)
    held = max(mixture.every_state.width, len(mixture.model.members) * len(mixture.model.labels))
    quantiles, above = _checked(quantiles, above)
    points = len(quantiles or ()) + len(above or ())
    cells = columns.width + points * sum(node in reader.numeric.by_node for node in columns.nodes)
    most = max(1, min(MAX_ANSWER_CELLS // cells, MAX_CASE_CELLS // held))
    if len(cases) > most:
        raise LimitError(
            f"There are {len(cases):,} cases; with this model and these targets one call takes {most:,}. "
            "Send fewer cases at a time, or name fewer targets."
        )
    settings = reader.settings(do)
    mixture, evidence, warnings = intervene(mixture, reader.many(cases), settings, asked)
    check_steps(mixture.steps(evidence, columns.nodes))
    found = mixture.marginals(mixture.pooled(evidence), columns)
    check_possible(mixture, evidence, found)
    variables = [mixture.model.variables[node] for node in columns.nodes]
    numbers = reader.numeric.by_name(columns, found.posteriors, evidence.codes, quantiles, above)
    answers = [_answer(variables, found, row, warnings, own) for row, own in enumerate(numbers)]
    if interval is not None:
        return _with_intervals(answers, interval, mixture, settings, evidence, columns, found)
    return answers


def by_state(variables: Iterable[Variable], values: Floats) -> Posteriors:
    """Name the values, which are the variables' states end to end."""
    rest = iter(values.tolist())
    return {variable.name: dict(zip(variable.states, rest)) for variable in variables}  # noqa: B905


def sampling_warning(effective_samples: float) -> str:
    doubt = " That is too few to trust, even within the errors." if effective_samples < _FEW_SAMPLES else ""
    return (
        "The network is too densely connected for exact inference with this evidence. The answer is "
        f"from importance sampling, and is worth about {effective_samples:,.0f} exact draws.{doubt}"
    )


def _checked(quantiles: Points | None, above: Points | None) -> tuple[tuple[float, ...] | None, ...]:
    return None if quantiles is None else quantile_levels(quantiles), None if above is None else limits_of(
        above
    )


def _nodes(reader: CaseReader, targets: Iterable[str] | None) -> list[int]:
    return [] if targets is None else reader.nodes(targets)


def _columns(mixture: Mixture, nodes: list[int]) -> Columns:
    return Columns.of(mixture.sizes, nodes) if nodes else mixture.every_state


def _with_intervals(
    answers: list[Answer],
    asked: IntervalRequest,
    mixture: Mixture,
    settings: Collection[int],
    evidence: Evidence,
    columns: Columns,
    found: Marginals,
) -> list[Answer]:
    bounds = asked.intervals.of_nodes(
        mixture, settings, evidence, columns, found.posteriors, half_width(asked.level)
    )
    pairs = ((low, high) for low, high in bounds.reshape(-1, 2).tolist())
    return [
        replace(one, intervals={name: dict(zip(states, pairs)) for name, states in one.posteriors.items()})  # noqa: B905
        for one in answers
    ]


def _with_joint(answer: Answer, mixture: Mixture, case: Evidence, nodes: list[int]) -> Answer:
    found = joint_posterior(mixture, case, nodes)
    if found.errors is not None and answer.exact:
        warning = sampling_warning(found.errors.effective_samples.min())
        answer = replace(answer, exact=False, warnings=(*answer.warnings, warning))
    variables = [mixture.model.variables[node] for node in nodes]
    return replace(answer, joint=nested(variables, found.posteriors.tolist()))


def _answer(
    variables: list[Variable], found: Marginals, row: int, warnings: tuple[str, ...], numbers: dict[str, Any]
) -> Answer:
    posteriors, log_probability = by_state(variables, found.posteriors[row]), float(found.log_evidence[row])
    errors = found.errors
    if errors is None or errors.effective_samples[row] == np.inf:
        return Answer(posteriors, log_probability, warnings=warnings, **numbers)
    return Answer(
        posteriors,
        log_probability,
        exact=False,
        standard_errors=by_state(variables, errors.posteriors[row]),
        log_probability_error=float(errors.log_evidence[row]),
        warnings=(*warnings, sampling_warning(errors.effective_samples[row])),
        **numbers,
    )
