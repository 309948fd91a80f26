"""A discrete Bayesian network as a frozen value."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from math import inf
from operator import lt

import numpy as np

from bnserve.core.descriptive import descriptive
from bnserve.core.gates import Gate, gives
from bnserve.core.kernels import Floats, kernel
from bnserve.core.limits import MAX_DECISIONS, MAX_PARENTS, MAX_STATES, MAX_UTILITY, check_table_size
from bnserve.errors import BnserveError, LimitError, quote, quote_all

GAP_STATE = "(gap)"
UTILITY_STATES = ("utility",)
# What a deterministic table is worth where the others are worth some cases: more than any data.
CERTAIN_CASES = 1e15


@dataclass(frozen=True)
class Variable:
    """A node and its states.

    With `cuts` the variable takes numbers, and its first `len(cuts) + 1` states are the bins `(low, high]`,
    the outer two open-ended. With `gap_state` its last state stands for an empty cell. The other fields
    come from network files, and are kept for display and export.
    """

    name: str
    states: tuple[str, ...]
    cuts: tuple[float, ...] | None = None
    gap_state: bool = False
    label: str | None = None
    position: tuple[float, float] | None = None
    diagnosis_target: bool = False
    fault_states: tuple[int, ...] = ()
    diagnosis_observation: bool = False
    state_labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class ArcConfidence:
    """`confidence` is the share of resamples that link the two nodes, either way.

    `direction` is the share of those that point this way. One that settles no direction counts half.
    """

    parent: str
    child: str
    confidence: float
    direction: float


@dataclass(frozen=True, eq=False)
class Utility:
    """What an outcome is worth. The table has the axes `(*parents, 1)`, and a diagram's utilities add up."""

    name: str
    parents: tuple[int, ...]
    table: Floats
    label: str | None = None
    position: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        self.table.setflags(write=False)

    @property
    def variable(self) -> Variable:
        """As files declare it: a node of one state."""
        return Variable(self.name, UTILITY_STATES, label=self.label, position=self.position)


@dataclass(frozen=True, eq=False)
class Network:
    """Nodes are positions in `variables`. A node's table has the axes `(*parents, node)`.

    A network that was learnt has `experience`: for each row of each table in turn, how many cases it rests
    on. A row times its experience gives its counts, the prior's included: its Dirichlet distribution.

    A search lists as `settled_arcs` those whose direction the data or the user's constraints compel, each as
    the names of its parent and child. `Model.unsettled_arcs` has the rule for all other networks.
    After a bootstrap, `confidence` has its arcs, and others that the resamples often found.

    `gates` has, for each node, the rule that its author gave for its table, or None. Read it through `gate`.

    An influence diagram has `decisions` or `utilities`. A decision is a node whose parents are what is known
    when it is made, and whose table is uniform. If the decision maker `remembers`, all earlier decisions and
    their parents are known too.
    """

    variables: tuple[Variable, ...]
    parents: tuple[tuple[int, ...], ...]
    tables: tuple[Floats, ...]
    name: str = "network"
    experience: Floats | None = descriptive(None)
    settled_arcs: tuple[tuple[str, str], ...] | None = descriptive(None)
    confidence: tuple[ArcConfidence, ...] = descriptive(())
    gates: tuple[Gate | None, ...] = descriptive(())
    decisions: tuple[int, ...] = ()
    utilities: tuple[Utility, ...] = ()
    remembers: bool = False

    def __post_init__(self) -> None:
        for table in self.tables:
            table.setflags(write=False)
        if self.experience is not None:
            self.experience.setflags(write=False)

    @cached_property
    def index(self) -> Mapping[str, int]:
        return {variable.name: node for node, variable in enumerate(self.variables)}

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(variable.states) for variable in self.variables)

    @cached_property
    def order(self) -> tuple[int, ...]:
        """The nodes, parents before children."""
        return topological_order(self.parents, [variable.name for variable in self.variables])

    @property
    def is_diagram(self) -> bool:
        return bool(self.decisions or self.utilities)

    def gate(self, node: int) -> Gate | None:
        """The rule of a node's table, unless the table has changed since."""
        return self._true_gates.get(node)

    @cached_property
    def _true_gates(self) -> Mapping[int, Gate]:
        claims = enumerate(zip(self.gates, self.tables, strict=False))
        return {node: gate for node, (gate, table) in claims if gate and gives(gate, table)}

    @property
    def cases(self) -> list[Floats]:
        """The experience by node, with the axes `(*parents)`. Empty if there is none."""
        if self.experience is None:
            return []
        ends = np.cumsum([table.size // table.shape[-1] for table in self.tables])
        parts = np.split(self.experience, ends[:-1])
        return [part.reshape(table.shape[:-1]) for part, table in zip(parts, self.tables, strict=True)]

    @property
    def arcs(self) -> list[tuple[str, str]]:
        return [
            (self.variables[parent].name, child.name)
            for child, parents in zip(self.variables, self.parents, strict=True)
            for parent in parents
        ]

    @property
    def cells(self) -> int:
        return sum(table.size for table in self.tables) + sum(one.table.size for one in self.utilities)

    @property
    def free_parameters(self) -> int:
        chances = (table for node, table in enumerate(self.tables) if node not in self.decisions)
        return sum(table.size - table.size // table.shape[-1] for table in chances)


def topological_order(parents: Sequence[Sequence[int]], names: Sequence[str]) -> tuple[int, ...]:
    try:
        return tuple(TopologicalSorter(dict(enumerate(parents))).static_order())
    except CycleError as error:
        cycle = " -> ".join(quote(names[node]) for node in error.args[1])
        raise BnserveError(f"The arcs form a cycle: {cycle}.") from None


def reachable(
    links: Sequence[Iterable[int]] | Mapping[int, Iterable[int]], starts: Iterable[int]
) -> set[int]:
    """These nodes and all that their links lead to. With parents for links, that is their ancestry."""
    reached = frontier = set(starts)
    while frontier:
        frontier = {other for node in frontier for other in links[node]} - reached
        reached |= frontier
    return reached


def are_cuts(edges: Sequence[float]) -> bool:
    """Whether they are finite and increasing."""
    return all(map(lt, (-inf, *edges), (*edges, inf)))


def number_name(number: float) -> str:
    return repr(float(number)).removesuffix(".0")


def bin_names(cuts: Sequence[float]) -> tuple[str, ...]:
    """The states of a variable with these cuts, such as `(-inf, 2.5]` and `(2.5, inf)`."""
    edges = ["-inf", *map(number_name, cuts)]
    return (*(f"({low}, {high}]" for low, high in pairwise(edges)), f"({edges[-1]}, inf)")


def check_network(network: Network) -> None:
    """Refuse a network from outside that is unsound. Kernels check no bounds, so they rely on this."""
    count = len(network.variables)
    if count == 0 or len(network.parents) != count or len(network.tables) != count:
        raise BnserveError("A network needs at least one node, and one table for each node.")
    _check_distinct([variable.name for variable in network.variables], "The network repeats the node")
    for variable, parents, table in zip(network.variables, network.parents, network.tables, strict=True):
        check_variable(variable)
        _check_family(network, variable.name, parents)
        check_table_size(variable.name, table.size)
        shape = (*[network.sizes[parent] for parent in parents], len(variable.states))
        if table.shape != shape or table.dtype != np.float64:
            raise BnserveError(
                f"The table of {quote(variable.name)} has the shape {table.shape}, not {shape}."
            )
        if not _rows_are_distributions(table.reshape(-1), shape[-1]):
            raise BnserveError(f"The table of {quote(variable.name)} has a row that does not sum to one.")
    _ = network.order
    _check_diagram(network)
    if (experience := network.experience) is not None:
        rows = sum(table.size // table.shape[-1] for table in network.tables)
        if experience.shape != (rows,) or not (np.isfinite(experience).all() and experience.min() > 0):
            raise BnserveError("A network's experience needs a positive number for each row of its tables.")


def check_variable(variable: Variable) -> None:
    states, cuts = variable.states, variable.cuts
    if not variable.gap_state < len(states) <= MAX_STATES:
        raise BnserveError(f"Node {quote(variable.name)} needs from 1 to {MAX_STATES:,} states.")
    if len(set(states)) < len(states):
        _check_distinct(states, f"Node {quote(variable.name)} repeats the state")
    if cuts is not None and len(cuts) + 1 + variable.gap_state != len(states):
        raise BnserveError(f"Node {quote(variable.name)} needs one state for each bin.")
    if cuts and not are_cuts(cuts):
        raise BnserveError(f"The cuts of {quote(variable.name)} must be finite and increasing.")


def _check_diagram(network: Network) -> None:
    decisions, utilities = network.decisions, network.utilities
    if len(decisions) > MAX_DECISIONS:
        raise LimitError(f"The diagram has {len(decisions):,} decisions; the limit is {MAX_DECISIONS}.")
    if len(set(decisions).intersection(range(len(network.variables)))) < len(decisions):
        raise BnserveError("The diagram repeats a decision, or has one that is not a node.")
    _check_distinct([*network.index, *(one.name for one in utilities)], "The network repeats the node")
    for utility in utilities:
        _check_family(network, utility.name, utility.parents)
        check_table_size(utility.name, utility.table.size)
        shape = (*[network.sizes[parent] for parent in utility.parents], 1)
        if utility.table.shape != shape or not np.abs(utility.table).max() <= MAX_UTILITY:
            raise BnserveError(
                f"The utility {quote(utility.name)} needs a number from {-MAX_UTILITY:g} to {MAX_UTILITY:g} "
                "for each setting of its parents."
            )


def _check_family(network: Network, name: str, parents: tuple[int, ...]) -> None:
    if len(parents) > MAX_PARENTS:
        raise LimitError(f"Node {quote(name)} has {len(parents)} parents; the limit is {MAX_PARENTS}.")
    if parents and not 0 <= min(parents) <= max(parents) < len(network.variables):
        raise BnserveError(f"Node {quote(name)} has a parent that is not in the network.")
    if len(set(parents)) < len(parents):
        names = [network.variables[parent].name for parent in parents]
        _check_distinct(names, f"Node {quote(name)} repeats the parent")


@kernel
def _rows_are_distributions(cells: Floats, states: int) -> bool:
    for start in range(0, len(cells), states):
        total = 0.0
        for cell in range(start, start + states):
            total += cells[cell] if cells[cell] >= 0 else np.nan
        if not abs(total - 1) < 1e-6:
            return False
    return True


def _check_distinct(names: Sequence[str], complaint: str) -> None:
    if len(set(names)) < len(names):
        raise BnserveError(f"{complaint} {quote_all(name for name, n in Counter(names).items() if n > 1)}.")
