"""The one fitted shape: a schema and a weighted list of networks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bnserve.core.bin_values import are_bin_values
from bnserve.core.column import Cell, Column
from bnserve.core.density import Density
from bnserve.core.descriptive import descriptive
from bnserve.core.kernels import Floats, Ints, is_finite
from bnserve.core.limits import check_model_size
from bnserve.core.network import Network, Utility, Variable, check_network, check_variable, reachable
from bnserve.core.pooling import Pooling, check_pooling
from bnserve.core.reference import Reference, check_reference
from bnserve.core.response import Response, is_sound_response
from bnserve.errors import BnserveError, quote, suggest

_AUTHORED = ("imported", "expert")


@dataclass(frozen=True, eq=False)
class Member:
    """One network of a model. Its nodes are matched with the model's variables by name.

    It may leave variables out. In a model with pooling it may use only some of a variable's cuts, and its
    weight may be zero: it then bears on the class alone.
    """

    network: Network
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Model:
    """A frozen model, safe to share between threads.

    The joint distribution over `variables` is the mixture of the members, whose weights sum to one. Where
    a member leaves a variable out, or joins several of its bins, `shares[name]` divides the probability
    among the model's states, whatever the other variables are. With `pooling`, the class posterior is
    pooled instead, and the mixture gives everything else, given the class.

    `columns` describes the training table, and is empty for an imported network. `labels` are the target's
    states as the user typed them. With `costs[true, predicted]`, the predicted class is the one of least
    expected cost. Costs that were set to reach a sensitivity name its `positive_class`. `details` is what the
    learner reported, as JSON values.

    `actions` are answers other than a class, such as to refer, each with a cost for each true class.

    A `numeric_target` is answered as a number: its classes are its bins. `bin_values[name][bin]` has the
    least, the mean and the greatest training value in that bin of a variable with cuts.
    """

    variables: tuple[Variable, ...]
    members: tuple[Member, ...]
    target: str | None = None
    labels: tuple[Cell, ...] = ()
    columns: tuple[Column, ...] = ()
    shares: Mapping[str, Floats] = field(default_factory=dict)
    pooling: Pooling | None = None
    costs: Floats | None = None
    learner: str = "imported"
    details: Mapping[str, Any] = field(default_factory=dict)
    positive_class: int | None = descriptive(None)
    reference: Reference | None = descriptive(None)
    bin_values: Mapping[str, Floats] = descriptive(dict)
    design_effect: float = descriptive(1.0)  # the rows that were counted, for each independent one
    actions: Mapping[str, Floats] = field(default_factory=dict)
    experiments: tuple[str, ...] = descriptive(())  # the variables that some training rows had set
    numeric_target: bool = False

    @classmethod
    def of_network(cls, network: Network, target: str | None = None) -> "Model":
        model = cls(network.variables, (Member(network),))
        return model if target is None else model.with_target(target)

    def with_target(self, target: str) -> "Model":
        """The same networks as a classifier of another node, without the old target's costs or pooling."""
        if target not in self.index:
            raise BnserveError(f"The target {quote(target)} is not a node. {suggest(target, self.index)}")
        if self.response is not None or (self.pooling is not None and len(self.members) > 1):
            raise BnserveError(
                f"The model pools its networks to predict {quote(self.target)}, and no other target."
            )
        labels = self.variables[self.index[target]].states
        return replace(
            self,
            target=target,
            labels=labels,
            pooling=None,
            costs=None,
            actions={},
            positive_class=None,
            reference=None,
            numeric_target=self.numeric_target and target == self.target,
        )

    @cached_property
    def index(self) -> Mapping[str, int]:
        return {variable.name: position for position, variable in enumerate(self.variables)}

    @property
    def is_diagram(self) -> bool:
        """Whether it is an influence diagram, which is one network and has no target."""
        return any(member.network.is_diagram for member in self.members)

    @property
    def utilities(self) -> tuple[Utility, ...]:
        return self.members[0].network.utilities

    @property
    def decisions(self) -> frozenset[str]:
        network = self.members[0].network
        return frozenset(network.variables[node].name for node in network.decisions)

    @property
    def target_variable(self) -> Variable:
        assert self.target is not None
        return self.variables[self.index[self.target]]

    @cached_property
    def arcs(self) -> list[tuple[str, str]]:
        """Every arc that some member of the mixture has."""
        mixed = (member.network for member in self.members if member.weight > 0)
        return list(dict.fromkeys(arc for network in mixed for arc in network.arcs))

    @cached_property
    def unsettled_arcs(self) -> frozenset[tuple[str, str]]:
        """The arcs that might as well point the other way, for all that is known.

        An author's arcs are taken as meant. A classifier's point the way that its learner always points
        them, so none is settled.
        """
        settled = self.members[0].network.settled_arcs
        if settled is None and self.learner in _AUTHORED:
            return frozenset()
        return frozenset(self.arcs).difference(settled or ())

    @property
    def is_causal(self) -> bool:
        """Whether its arcs stand for causes: an author drew them, or a search was free to find them."""
        searched = self.members[0].network.settled_arcs is not None
        return len(self.members) == 1 and self.pooling is None and (searched or self.learner in _AUTHORED)

    @cached_property
    def hidden(self) -> frozenset[str]:
        """The variables that had no values in training."""
        seen = {column.name for column in self.columns if column.kind != "ignored"} | self.decisions
        return frozenset(name for name in self.index if self.columns and name not in seen) - {self.target}

    @cached_property
    def features(self) -> tuple[str, ...]:
        """The inputs that can change the class posterior, or all the inputs if there is no target."""
        used = set(self.index)
        if len(self.members) > 1 and self.pooling is None:
            used = set(self.members[0].network.index)
        elif self.response is not None:
            used = set(self.response.features)
        elif self.target is not None:
            used = set().union(*(_connected(member.network, self.target) for member in self.members))
        used |= {name for density in self.densities for name in density.scores}
        if self.columns:
            used &= {column.name for column in self.columns}
        return tuple(name for name in self.index if name in used and name != self.target)

    @property
    def has_counts(self) -> bool:
        """Whether the networks of its mixture know how many cases their tables rest on."""
        return all(one.network.experience is not None for one in self.members if one.weight > 0)

    @property
    def densities(self) -> tuple[Density, ...]:
        return () if self.pooling is None else self.pooling.densities

    @property
    def response(self) -> Response | None:
        return None if self.pooling is None else self.pooling.response

    @property
    def cells(self) -> int:
        return sum(member.network.cells for member in self.members) + self._pooled_cells

    @property
    def free_parameters(self) -> int:
        return sum(member.network.free_parameters for member in self.members) + self._pooled_cells

    @property
    def _pooled_cells(self) -> int:
        return sum(one.cells for one in self.densities) + (self.response.cells if self.response else 0)

    @property
    def size(self) -> dict[str, float]:
        """The figures by which runs and versions are compared for size."""
        return {"arcs": len(self.arcs), "parameters": self.free_parameters, "features": len(self.features)}


def state_map(fine: Variable, coarse: Variable) -> Ints:
    """For each state of a model's variable, the state of a member's node that holds it."""
    if fine.cuts is None or coarse.cuts is None or len(fine.states) == len(coarse.states):
        return np.arange(len(fine.states))
    bins = np.searchsorted(coarse.cuts, (*fine.cuts, np.inf))
    return np.append(bins, len(coarse.cuts) + 1) if fine.gap_state else bins


def check_model(model: Model) -> None:
    """Refuse a model from outside that is unsound. Kernels check no bounds, so they rely on this."""
    weights = [member.weight for member in model.members]
    if not (weights and min(weights) >= 0 and abs(sum(weights) - 1) < 1e-6):
        raise BnserveError("A model needs at least one network, with weights that sum to one.")
    if model.pooling is None and len(weights) > 1:
        nodes = {frozenset((v.name, v.states) for v in member.network.variables) for member in model.members}
        if len(nodes) > 1 or min(weights) == 0:
            raise BnserveError("Without pooling, all networks need the same nodes and a positive weight.")
    if len(model.index) < len(model.variables):
        raise BnserveError("The model repeats a variable.")
    check_model_size(model.cells)
    for variable in model.variables:
        check_variable(variable)
    divisible = {variable.name for variable in model.variables if _has_shares(model, variable)}
    for member in model.members:
        check_network(member.network)
        _check_fit(model, member.network, divisible)
    if model.is_diagram and (len(model.members) > 1 or model.variables != model.members[0].network.variables):
        raise BnserveError("An influence diagram must be its model's only network, and have all its nodes.")
    if model.is_diagram and model.target is not None:
        raise BnserveError("An influence diagram chooses actions, and takes no target. Ask it to `decide`.")
    _check_classes(model)
    if model.response is not None:
        _check_response(model, model.response, divisible)
    _check_numbers(model)
    if model.reference is not None:
        states = {variable.name: len(variable.states) for variable in model.variables}
        check_reference(model.reference, states, len(model.labels))


def _check_fit(model: Model, network: Network, divisible: set[str]) -> None:
    if not network.index.keys() <= model.index.keys():
        raise BnserveError("A network has a node that its model lacks.")
    misfits = model.index.keys() - network.index.keys() - divisible
    for coarse in network.variables:
        fine = model.variables[model.index[coarse.name]]
        if (coarse.states, coarse.cuts, coarse.gap_state) != (
            fine.states,
            fine.cuts,
            fine.gap_state,
        ) and not (
            fine.name in divisible
            and coarse.cuts is not None
            and fine.cuts is not None
            and set(coarse.cuts).issubset(fine.cuts)
            and coarse.gap_state == fine.gap_state
        ):
            misfits.add(fine.name)
    if misfits:
        raise BnserveError(f"A network and its model disagree on the states of {quote(min(misfits))}.")


def _has_shares(model: Model, variable: Variable) -> bool:
    shares = model.shares.get(variable.name)
    is_class = variable.name == model.target and model.response is None
    if shares is None or is_class or shares.shape != (len(variable.states),):
        return False
    return bool(shares.min() > 0 and abs(shares.sum() - 1) < 1e-6)


def _check_classes(model: Model) -> None:
    if model.target is not None and model.target not in model.index:
        raise BnserveError(f"The target {quote(model.target)} is not a variable of the model.")
    count = 0 if model.target is None else len(model.target_variable.states)
    if len(model.labels) != count or not (model.costs is None or is_finite(model.costs, (count, count))):
        raise BnserveError("The model's labels or costs do not fit its classes.")
    if model.actions and (
        model.costs is None or not all(is_finite(one, (count,)) for one in model.actions.values())
    ):
        raise BnserveError("The model's actions need a cost for each of its classes.")
    if model.positive_class is not None and model.positive_class not in range(count):
        raise BnserveError("The model's positive class is not one of its classes.")
    if model.pooling is not None:
        features = set(model.features)
        states = {one.name: len(one.states) for one in model.variables if one.name in features}
        check_pooling(model.pooling, len(model.members), count, states)


def _check_numbers(model: Model) -> None:
    if not 0 < model.design_effect < np.inf:
        raise BnserveError("The model's design effect is not a positive number.")
    for name, values in model.bin_values.items():
        if name not in model.index or not are_bin_values(values, model.variables[model.index[name]]):
            raise BnserveError(f"The model's values of {quote(name)} need three rising numbers for each bin.")
    if not model.numeric_target:
        return
    if model.target is None or model.target_variable.cuts is None or model.target_variable.gap_state:
        raise BnserveError("A numeric target needs cuts, and has no state for gaps.")
    if model.costs is not None or model.positive_class is not None:
        raise BnserveError("A numeric target has no costs and no positive class.")


def _check_response(model: Model, response: Response, divisible: set[str]) -> None:
    names = [*model.features, model.target_variable.name]
    states = {name: len(model.variables[model.index[name]].states) for name in names}
    fits = divisible >= states.keys() and all(model.target in one.network.index for one in model.members)
    if not (model.numeric_target and fits and is_sound_response(response, states)):
        raise BnserveError("The model's response does not fit its target and features.")


def _connected(network: Network, name: str) -> set[str]:
    neighbours = [list(parents) for parents in network.parents]
    for child, parents in enumerate(network.parents):
        for parent in parents:
            neighbours[parent].append(child)
    return {network.variables[node].name for node in reachable(neighbours, [network.index[name]])}
