"""The message for evidence that cannot happen, which names the observations that clash."""

import numpy as np

from bnserve.errors import BnserveError, quote
from bnserve.inference.approximate.importance import TOO_RARE
from bnserve.inference.evidence import Evidence
from bnserve.inference.exact.junction_tree import HARD_ROW_STEPS
from bnserve.inference.mixture import Mixture
from bnserve.inference.solver import Marginals

_MOST_NAMED = 20
_BY_POLICY = " Decisions follow their best policies here. To make one yourself, use `do`, or ask `decide`."


def check_possible(mixture: Mixture, evidence: Evidence, found: Marginals) -> None:
    if found.log_evidence.min(initial=0) > -np.inf:
        return
    row = int(found.log_evidence.argmin())
    sampled = found.errors is not None and found.errors.effective_samples[row] < np.inf
    cause = TOO_RARE if sampled else _clash(mixture, _fewest(mixture, evidence.take([row])))
    raise BnserveError(f"Case {row + 1}: {cause}" if evidence.rows > 1 else cause)


def _clash(mixture: Mixture, case: Evidence) -> str:
    parts = []
    for node in case.informed(0):
        variable, state = mixture.model.variables[node], case.codes[node, 0]
        if state >= 0:
            parts.append(f"{quote(variable.name)} = {quote(variable.states[state])}")
        if node in case.log_likelihoods:
            parts.append(f"the likelihood of {quote(variable.name)}")
    hidden = f" and {len(parts) - _MOST_NAMED} more" if len(parts) > _MOST_NAMED else ""
    named = ", ".join(parts[:_MOST_NAMED])
    message = f"The evidence is impossible: the model gives probability 0 to {named}{hidden}."
    return message + _BY_POLICY * any(
        node in mixture.model.members[0].network.decisions for node in case.informed(0)
    )


def _fewest(mixture: Mixture, case: Evidence) -> Evidence:
    """Drop each observation without which the rest are still impossible, while that is cheap."""
    budget = 4 * HARD_ROW_STEPS
    for node in case.informed(0):
        rest = case.without(node)
        steps = mixture.steps(rest)
        budget -= steps + 1e5 * len(mixture.mixed)
        if budget < 0:
            break
        if steps < HARD_ROW_STEPS and mixture.marginals(mixture.pooled(rest)).log_evidence[0] == -np.inf:
            case = rest
    return case
