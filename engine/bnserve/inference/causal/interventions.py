"""Setting nodes, which cuts the arcs into them (Pearl 2009); or a refusal, where that would mislead."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from bnserve.core.model import Model
from bnserve.errors import BnserveError, quote, quote_all
from bnserve.inference.causal.identification import HiddenCauses, doubtful_arcs
from bnserve.inference.evidence import Evidence
from bnserve.inference.mixture import Mixture

_SEARCHED = (
    "A search found these arcs. The answer holds only if they are right, and if the table lacked no common "
    "cause of its columns."
)


class Intervention(NamedTuple):
    """Any question to `mixture`, given `evidence`, is answered for after the intervention."""

    mixture: Mixture
    evidence: Evidence
    warnings: tuple[str, ...] = ()


def intervene(
    mixture: Mixture, evidence: Evidence, settings: Mapping[int, int], outcomes: Collection[int]
) -> Intervention:
    """Set each node of `settings` to its state in every row. With no `outcomes`, all nodes are asked about.

    Raises:
        BnserveError: The arcs are not causal, or the effect on the outcomes is not identified.
    """
    if not settings:
        return Intervention(mixture, evidence)
    model, causes, codes = mixture.model, set(settings), evidence.codes.copy()
    _check_causal(model)
    for node, state in settings.items():
        if node in evidence.log_likelihoods or max(codes[node].tolist(), default=-1) >= 0:
            raise BnserveError(
                f"{quote(model.variables[node].name)} is both set and observed. Take it out of the evidence."
            )
        codes[node] = state
    if model.unsettled_arcs or model.hidden:
        if not outcomes:
            outcomes = [node for name, node in model.index.items() if name not in model.hidden]
        asked = {*outcomes, *evidence.log_likelihoods} - causes
        for observed in np.unique(evidence.codes >= 0, axis=1).T:
            given = set(np.flatnonzero(observed).tolist())
            _check_directions(model, causes, asked | given)
            _check_confounding(model, causes, asked - given, given)
    warnings = () if model.members[0].network.settled_arcs is None else (_SEARCHED,)
    return Intervention(mixture.cut(causes), Evidence(codes, evidence.log_likelihoods), warnings)


def _check_causal(model: Model) -> None:
    if not model.is_causal:
        raise BnserveError(
            f"This model cannot tell what an intervention does: its arcs, from the learner "
            f"{quote(model.learner)}, were chosen to predict and are not known to be causes. Train 'expert' "
            "with the arcs that you believe, or 'bayesian_search' with `tiers` or an `intervention` column "
            "and without augment or blanket_only; or import a network that its author drew."
        )


def _check_directions(model: Model, causes: set[int], outcomes: set[int]) -> None:
    network = model.members[0].network
    unsettled = [(network.index[parent], network.index[child]) for parent, child in model.unsettled_arcs]
    if doubtful := doubtful_arcs(network.parents, unsettled, causes, outcomes):
        links = quote_all(" - ".join(_names(model, arc)) for arc in doubtful)
        raise BnserveError(
            f"The effect of setting {quote_all(_names(model, sorted(causes)))} is not identified: it depends "
            f"on the direction of {links}, which the data do not settle. Say which way with the options "
            "`tiers` or `required` of a search, give your own arcs to 'expert', or train on experiments that "
            "set one end, with an `intervention` column."
        )


def _check_confounding(model: Model, causes: set[int], outcomes: set[int], given: set[int]) -> None:
    network = model.members[0].network
    hidden = {network.index[name] for name in model.hidden}
    if named := hidden & (causes | outcomes | given):
        raise BnserveError(
            f"Training had no values of {quote_all(_names(model, sorted(named)))}, so the data do not fix "
            "what its states mean, and an intervention cannot involve it. Train on a table that has it."
        )
    if not hidden:
        return
    experiments = [network.index[name] for name in model.experiments if name in network.index]
    if blamed := HiddenCauses(network.parents, hidden, experiments).confounders(causes, outcomes, given):
        setting, common = (quote_all(_names(model, sorted(nodes))) for nodes in (causes, blamed))
        raise BnserveError(
            f"The effect of setting {setting} is not identified: the data cannot tell it from that of the "
            f"hidden {common}. To settle it, measure {common}; or measure a node that carries the whole "
            f"effect and has no hidden cause; or train on experiments that set {setting}, with an "
            "`intervention` column."
        )


def _names(model: Model, nodes: Iterable[int]) -> list[str]:
    return [model.variables[node].name for node in nodes]
