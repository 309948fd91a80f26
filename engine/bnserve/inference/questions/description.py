"""What a model holds, as plain values: its graph, arc strengths, bins and tables."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import Literal

from bnserve.core.column import Cell, Column
from bnserve.core.model import Model
from bnserve.core.network import ArcConfidence, Utility
from bnserve.errors import BnserveError, LimitError, quote
from bnserve.inference.mixture import Mixture
from bnserve.inference.questions.queries import MAX_ANSWER_CELLS
from bnserve.inference.questions.strengths import arc_strengths

_NO_COLUMN = Column("", "ignored")


@dataclass(frozen=True)
class Node:
    """A numeric node has `cuts`, and its states are bins; with `dates` the cuts count days from 1970.

    Its numbers in training lay within `span`, and were perhaps all `whole`, or only some `few_numbers`.
    A hidden node has no column in the table. A utility has no states.
    """

    name: str
    states: tuple[str, ...]
    cuts: tuple[float, ...] | None
    dates: bool
    gap_state: bool
    hidden: bool
    label: str | None
    position: tuple[float, float] | None
    diagnosis_target: bool
    kind: Literal["chance", "decision", "utility"] = "chance"
    span: tuple[float, float] | None = None
    whole: bool = False
    few_numbers: tuple[float, ...] = ()
    state_labels: tuple[str, ...] = ()
    fault_states: tuple[str, ...] = ()


@dataclass(frozen=True)
class Arc:
    """`strength` is the bits that the parent tells about the child, once its other parents are known.

    It is the weighted mean over the networks, and `share` is the weight of those that have the arc. Its
    direction is `settled` if an author drew it, or if the data or the user's constraints compel it. An arc
    into a decision or a utility has no strength.

    After a bootstrap it has a `confidence` and a `direction`, as in `ArcConfidence`.
    """

    parent: str
    child: str
    strength: float
    share: float
    settled: bool = True
    confidence: float | None = None
    direction: float | None = None


@dataclass(frozen=True)
class Description:
    """`arcs` are strongest first. `member_weights` has an entry for each network of the model.

    `absent_arcs` are those that a bootstrap often found, and that the graph lacks. A `numeric_target` has no
    `classes`; its bins are the states of its node.
    """

    learner: str
    target: str | None
    classes: tuple[Cell, ...]
    features: tuple[str, ...]
    nodes: tuple[Node, ...]
    arcs: tuple[Arc, ...]
    exact_strengths: bool
    markov_blanket: tuple[str, ...]
    member_weights: tuple[float, ...]
    free_parameters: int
    has_counts: bool = False  # which intervals need
    absent_arcs: tuple[ArcConfidence, ...] = ()
    numeric_target: bool = False


@dataclass(frozen=True)
class TableRow:
    given: tuple[str, ...]
    probabilities: tuple[float, ...]


@dataclass(frozen=True)
class Table:
    """A node's table in one network, over that network's own bins. The last parent varies fastest.

    A utility has no states and no probabilities, but `utilities`: one for each row.
    """

    node: str
    member: int
    parents: tuple[str, ...]
    states: tuple[str, ...]
    rows: tuple[TableRow, ...]
    utilities: tuple[float, ...] = ()


def describe(mixture: Mixture) -> Description:
    model = mixture.model
    columns = {column.name: column for column in model.columns}
    (arcs, exact), decisions = _arcs(mixture), model.decisions
    present, resampled = set(model.arcs), model.members[0].network.confidence
    nodes = tuple(
        Node(
            name=variable.name,
            states=variable.states,
            cuts=variable.cuts,
            dates=column.dates,
            gap_state=variable.gap_state,
            hidden=variable.name in model.hidden,
            label=variable.label,
            position=variable.position,
            diagnosis_target=variable.diagnosis_target,
            kind="decision" if variable.name in decisions else "chance",
            span=column.period or column.span,
            whole=column.whole,
            few_numbers=column.few_numbers,
            state_labels=variable.state_labels,
            fault_states=tuple(variable.states[at] for at in variable.fault_states),
        )
        for variable in model.variables
        for column in [columns.get(variable.name, _NO_COLUMN)]
    )
    for one in model.utilities:
        nodes += (Node(one.name, (), None, False, False, False, one.label, one.position, False, "utility"),)
        arcs += tuple(Arc(model.variables[parent].name, one.name, 0.0, 1.0) for parent in one.parents)
    return Description(
        learner=model.learner,
        target=model.target,
        classes=() if model.numeric_target else model.labels,
        features=model.features,
        nodes=nodes,
        arcs=arcs,
        exact_strengths=exact,
        markov_blanket=_markov_blanket(model),
        member_weights=tuple(float(member.weight) for member in model.members),
        free_parameters=model.free_parameters,
        has_counts=model.has_counts,
        absent_arcs=tuple(one for one in resampled if (one.parent, one.child) not in present),
        numeric_target=model.numeric_target,
    )


def table(model: Model, name: str, member: int | None) -> Table:
    """With no `member`, the table is that of the heaviest network that has the node."""
    holders = [index for index, one in enumerate(model.members) if name in one.network.index]
    if member is None:
        member = max(holders, key=lambda index: model.members[index].weight, default=0)
    if not isinstance(member, Integral) or not 0 <= member < len(model.members):
        raise BnserveError(f"`member` must be from 0 to {len(model.members) - 1}, not {quote(member)}.")
    if member not in holders:
        raise BnserveError(f"Network {member} of this model leaves {quote(name)} out.")
    network = model.members[member].network
    node = network.index[name]
    values, parents = network.tables[node], [network.variables[parent] for parent in network.parents[node]]
    _check_size(name, values.size)
    settings = product(*(parent.states for parent in parents))
    rows = map(TableRow, settings, map(tuple, values.reshape(-1, values.shape[-1]).tolist()))
    return Table(
        name,
        int(member),
        tuple(parent.name for parent in parents),
        network.variables[node].states,
        tuple(rows),
    )


def utility_table(model: Model, utility: Utility) -> Table:
    _check_size(utility.name, utility.table.size)
    parents = [model.variables[parent] for parent in utility.parents]
    rows = tuple(TableRow(given, ()) for given in product(*(parent.states for parent in parents)))
    names = tuple(parent.name for parent in parents)
    return Table(utility.name, 0, names, (), rows, tuple(utility.table.ravel().tolist()))


def _check_size(name: str, cells: int) -> None:
    if cells > MAX_ANSWER_CELLS:
        raise LimitError(
            f"The table of {quote(name)} has {cells:,} cells, and at most {MAX_ANSWER_CELLS:,} are "
            "shown. Export the model to get it."
        )


def _arcs(mixture: Mixture) -> tuple[tuple[Arc, ...], bool]:
    model, exact = mixture.model, True
    strengths: dict[tuple[int, int], float] = defaultdict(float)
    shares: dict[tuple[int, int], float] = defaultdict(float)
    weighted = [member for member in model.members if member.weight > 0]
    for member, (_, compiled) in zip(weighted, mixture.mixed, strict=True):
        bits, member_exact = arc_strengths(compiled.solver)
        exact &= member_exact
        arcs = (
            (parent, child)
            for child, parents in enumerate(compiled.solver.tree.parents)
            for parent in parents
        )
        for arc, value in zip(arcs, bits.tolist(), strict=True):
            strengths[arc] += float(member.weight) * value
            shares[arc] += float(member.weight)
    names = list(model.index)
    described, resampled = [], model.members[0].network.confidence
    sureness = {(one.parent, one.child): (one.confidence, one.direction) for one in resampled}
    for arc in sorted(strengths, key=lambda arc: -strengths[arc]):
        ends = names[arc[0]], names[arc[1]]
        settled, found = ends not in model.unsettled_arcs, sureness.get(ends, (None, None))
        described.append(Arc(*ends, strengths[arc], min(shares[arc], 1.0), settled, *found))
    return tuple(described), exact


def _markov_blanket(model: Model) -> tuple[str, ...]:
    """The target's parents, children and children's parents, in any of the networks."""
    if model.target is None:
        return ()
    names = set()
    for network in (member.network for member in model.members):
        target = network.index[model.target]
        for child, parents in enumerate(network.parents):
            if child == target or target in parents:
                names |= {network.variables[node].name for node in (*parents, child)}
    return tuple(name for name in model.index if name in names and name != model.target)
