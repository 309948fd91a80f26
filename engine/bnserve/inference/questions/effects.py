"""What each state of a treatment would do to an outcome, beside what is seen where it occurs."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.model import Model
from bnserve.core.network import reachable
from bnserve.errors import BnserveError, LimitError, quote, quote_all
from bnserve.inference.amounts import ByPoint, Points
from bnserve.inference.causal.interventions import intervene
from bnserve.inference.evidence import Columns, Evidence
from bnserve.inference.mixture import Mixture
from bnserve.inference.questions.cases import CaseReader
from bnserve.inference.questions.conflicts import check_possible
from bnserve.inference.questions.queries import MAX_ANSWER_CELLS, Posteriors, sampling_warning


@dataclass(frozen=True)
class Effect:
    """Each table is by the treatment's state, and then by the outcome's.

    `posteriors` are for setting the treatment, and `differences` are those less the `baseline`'s. `observed`
    are for seeing it, and lack the states that cannot be seen. Only an inexact answer has errors.

    A numeric outcome also has `means`, `mean_differences` and `observed_means`; and, for setting the
    treatment, its `quantiles` and its chances of being `above` the limits that were asked for.
    """

    treatment: str
    outcome: str
    baseline: str
    posteriors: Posteriors
    differences: Posteriors
    observed: Posteriors
    exact: bool
    standard_errors: Posteriors | None
    warnings: tuple[str, ...]
    means: dict[str, float] = field(default_factory=dict)
    mean_differences: dict[str, float] = field(default_factory=dict)
    observed_means: dict[str, float] = field(default_factory=dict)
    quantiles: dict[str, ByPoint] = field(default_factory=dict)
    above: dict[str, ByPoint] = field(default_factory=dict)


def effect(
    mixture: Mixture,
    reader: CaseReader,
    treatment: str,
    outcome: str,
    case: Evidence,
    baseline: Any,
    quantiles: Points | None,
    above: Points | None,
) -> Effect:
    model, cause, result = mixture.model, reader.node(treatment), reader.node(outcome)
    treated, affected = model.variables[cause], model.variables[result]
    if cause == result or case.codes[result, 0] >= 0:
        raise BnserveError(
            f"The outcome {quote(affected.name)} cannot also be the treatment, or be observed."
        )
    first = 0 if baseline is None else reader.settings({treated.name: baseline})[cause]
    options = treated.states[: len(treated.states) - treated.gap_state]
    if len(options) * len(affected.states) > MAX_ANSWER_CELLS:
        raise LimitError(f"An effect may have at most {MAX_ANSWER_CELLS:,} pairs of states.")

    after = intervene(mixture, case, {cause: first}, [result])
    each, columns = after.evidence.take([0] * len(options)), Columns.of(mixture.sizes, [result])
    each.codes[cause] = np.arange(len(options))
    done, seen = after.mixture.marginals(each, columns), mixture.marginals(each, columns)
    if done.log_evidence.min() == -np.inf:
        impossible = each.take([int(done.log_evidence.argmin())])
        check_possible(after.mixture, impossible, after.mixture.marginals(impossible))

    def named(values: Floats) -> Posteriors:
        rows = zip(options, values.tolist(), strict=True)
        return {option: dict(zip(affected.states, row, strict=True)) for option, row in rows}

    observed = named(seen.posteriors)
    sampled = [found.errors.effective_samples.min() for found in (done, seen) if found.errors]
    warnings = [*after.warnings, *_consequence_warnings(model, cause, case)]
    network = model.members[0].network
    if network.settled_arcs is not None and cause not in reachable(network.parents, [result]):
        warnings.append(
            f"The search found no path from {quote(treated.name)} to {quote(affected.name)}. It leaves out "
            "weak arcs, so the effect may not be zero. To estimate it, name that arc in `required`."
        )
    warnings += [sampling_warning(min(sampled))] if sampled else []
    possible = np.flatnonzero(seen.log_evidence > -np.inf).tolist()
    answer = Effect(
        treatment=treated.name,
        outcome=affected.name,
        baseline=options[first],
        posteriors=named(done.posteriors),
        differences=named(done.posteriors - done.posteriors[first]),
        observed={options[row]: observed[options[row]] for row in possible},
        exact=not sampled,
        standard_errors=None if done.errors is None else named(done.errors.posteriors),
        warnings=tuple(warnings),
    )
    found = reader.numeric.amounts(columns, np.vstack([done.posteriors, seen.posteriors]), quantiles, above)
    if found is None:
        return answer
    amounts, (means, seen_means) = found[1], found[1].mean.reshape(2, -1).tolist()
    return replace(
        answer,
        means=dict(zip(options, means, strict=True)),
        mean_differences={option: mean - means[first] for option, mean in zip(options, means, strict=True)},
        observed_means={options[row]: seen_means[row] for row in possible},
        quantiles=dict(zip(options, amounts.by_level(), strict=False)),
        above=dict(zip(options, amounts.by_limit(), strict=False)) if amounts.limits else {},
    )


def _consequence_warnings(model: Model, cause: int, case: Evidence) -> list[str]:
    parents, informed = model.members[0].network.parents, case.informed(0)
    if cause not in reachable(parents, informed):
        return []
    later = [model.variables[node].name for node in informed if cause in reachable(parents, [node])]
    return [
        f"The treatment bears on {quote_all(later)}, so with that evidence its states are compared on "
        "different cases. For the whole effect, give only what is known before the treatment."
    ]
