"""Names the bins of date columns by their dates. Learners know them only as days since 1970."""

from dataclasses import replace
from itertools import pairwise

from bnserve.core.model import Model
from bnserve.core.network import Variable, bin_names
from bnserve.data.cells.dates import date_text

_TO_THE_SECOND = len("2024-01-31T12:00:00")


def with_date_names(model: Model) -> Model:
    dated = {column.name for column in model.columns if column.dates}
    if not dated:
        return model

    def named(variables: tuple[Variable, ...]) -> tuple[Variable, ...]:
        return tuple(_named(one) if one.name in dated - {model.target} else one for one in variables)

    members = tuple(
        replace(member, network=replace(member.network, variables=named(member.network.variables)))
        for member in model.members
    )
    return replace(model, variables=named(model.variables), members=members)


def _named(variable: Variable) -> Variable:
    """Names that an expert gave stay."""
    cuts = variable.cuts
    if not cuts or variable.states[: len(cuts) + 1] != bin_names(cuts):
        return variable
    exact = list(map(date_text, cuts))
    for edges in ([text[:_TO_THE_SECOND] for text in exact], exact):
        if len(set(edges)) == len(cuts):
            bins = [*(f"({low}, {high}]" for low, high in pairwise(["-inf", *edges])), f"({edges[-1]}, inf)"]
            return replace(variable, states=(*bins, *variable.states[len(bins) :]))
    return variable
