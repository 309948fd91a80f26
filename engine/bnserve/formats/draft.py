"""What every reader finds in a file, and the checks that turn it into a network.

A reader first collects the nodes, and each table as unread text. Only when all sizes are known to be within
the limits are the numbers read, so a small file cannot ask for a huge table.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from bnserve.core.bin_values import assumed_values, atoms
from bnserve.core.gates import Gate, noisy_max_table
from bnserve.core.kernels import Floats
from bnserve.core.limits import MAX_PARENTS, MAX_STATES, check_model_size, check_table_size
from bnserve.core.network import CERTAIN_CASES, UTILITY_STATES, Network, Utility, Variable, number_name
from bnserve.core.notices import Notice
from bnserve.errors import BnserveError, LimitError, quote, quote_all, suggest
from bnserve.formats.reordering import reorder_states
from bnserve.formats.syntax.names import bins_in_names, named_edges
from bnserve.formats.syntax.numbers import read_numbers
from bnserve.formats.syntax.scanner import check_parts, error_at

MAX_NODES = 100_000

# How far a row's sum may be from one: by floating point alone, by rounding not worth a word, and at most.
_EXACT = 1e-14
_UNREMARKABLE = 1e-4
ROUNDED = 0.02 + 1e-9

Family = Sequence[Variable]
Kind = Literal["chance", "decision", "utility"]


@dataclass(frozen=True)
class WrittenTable:
    """`fill` takes the variables `(*parents, node)` and gives their cells. It runs once the size is safe.

    For a noisy-MAX node it gives the gate instead. `cases` gives how many cases each row is worth.
    """

    node: str
    parents: Sequence[str]
    line: int
    fill: Callable[[Family], Floats | Gate]
    is_deterministic: bool = False
    cases: Callable[[Family], Floats] | None = None


@dataclass
class NetworkDraft:
    """`notes` holds, by node, the text of the property that `formats.notes` writes and reads.

    `target` is None where the format has no place for one, and empty where the file names none.
    `state_orders` lists the states of the nodes whose bins fall, by their positions in rising order.
    `numbers` has the edges of a node's bins, the outer two included, or else the number of each state.
    Decisions and utilities are among the `variables`, and `kinds` tells them apart. Of a decision's table
    only the parents count, and it may have none. A utility has one state, so its table has one column.
    """

    name: str = "network"
    variables: dict[str, Variable] = field(default_factory=dict)
    tables: dict[str, WrittenTable] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)
    target: str | None = None
    state_orders: dict[str, Sequence[int]] = field(default_factory=dict)
    allows_counts: bool = False
    states: int = 0
    kinds: dict[str, Kind] = field(default_factory=dict)
    remembers: bool = False
    numbers: dict[str, Sequence[float]] = field(default_factory=dict)

    def add_variable(self, variable: Variable, line: int, kind: Kind = "chance") -> None:
        if kind == "utility":
            variable = Variable(
                variable.name, UTILITY_STATES, label=variable.label, position=variable.position
            )
        if not variable.name:
            raise error_at(line, "a node has no name.")
        if variable.name in self.variables:
            raise error_at(line, f"node {quote(variable.name)} is declared twice.")
        if not variable.states or not all(variable.states):
            raise error_at(line, f"node {quote(variable.name)} has no states, or a state with no name.")
        check_states(variable.name, len(variable.states))
        self.states += len(variable.states)
        check_parts(self.states)
        if len(self.variables) == MAX_NODES:
            raise LimitError(f"The network has more than {MAX_NODES:,} nodes.")
        self.variables[variable.name], self.kinds[variable.name] = variable, kind

    def add_table(self, table: WrittenTable) -> None:
        if table.node in self.tables:
            raise error_at(table.line, f"node {quote(table.node)} has a second table.")
        if len(table.parents) > MAX_PARENTS:
            raise LimitError(f"Node {quote(table.node)} has more than {MAX_PARENTS} parents.")
        if len(self.tables) == MAX_NODES:
            raise LimitError(f"The network has more than {MAX_NODES:,} tables.")
        self.tables[table.node] = table


def check_states(node: str, count: int) -> None:
    if count > MAX_STATES:
        raise LimitError(f"Node {quote(node)} has more than {MAX_STATES:,} states.")


def unsupported(what: str, evidence: str) -> BnserveError:
    return BnserveError(f"The file holds {what}: {evidence}. bnserve reads discrete networks only.")


def shape_of(family: Family) -> tuple[int, ...]:
    return tuple([len(variable.states) for variable in family])


def read_cells(text: str, line: int, family: Family) -> Floats:
    """A whole table, written as one list of numbers."""
    needed = math.prod(shape_of(family))
    numbers = read_numbers(text, line, needed)
    if len(numbers) != needed:
        found = "more" if len(numbers) > needed else f"{len(numbers):,}"
        raise error_at(
            line, f"the table of {quote(family[-1].name)} needs {needed:,} numbers, but has {found}."
        )
    return numbers


def uniform(family: Family) -> Floats:
    return np.full(shape_of(family), 1 / len(family[-1].states))


def describe_row(family: Family, row: int) -> str:
    """Such as `the row of 'Lamp' for 'Fault=yes'`."""
    *parents, node = family
    if not parents:
        return f"the table of {quote(node.name)}"
    states = np.unravel_index(row, shape_of(parents))
    given = (f"{parent.name}={parent.states[state]}" for parent, state in zip(parents, states, strict=True))
    return f"the row of {quote(node.name)} for {quote_all(given)}"


def build_network(draft: NetworkDraft) -> Network:
    """Fills the tables and divides each row by its sum. Adds to the draft's warnings."""
    for name in (name for name, kind in draft.kinds.items() if kind == "decision"):
        given = draft.tables.get(name, WrittenTable(name, (), 0, uniform))
        draft.tables[name] = WrittenTable(name, given.parents, given.line, uniform)
    families = _families(draft)
    cells = [math.prod(shape_of(family)) for family in families]
    for name, count in zip(draft.variables, cells, strict=True):
        check_table_size(name, count)
    check_model_size(sum(cells))
    valued = [family for family in families if draft.kinds[family[-1].name] == "utility"]
    families = [family for family in families if draft.kinds[family[-1].name] != "utility"]
    with np.errstate(all="ignore"):
        tables, gates = zip(*(_fill(draft.tables[one[-1].name], one) for one in families), strict=True)
        _normalise(draft, families, tables)
    index = {name: node for node, name in enumerate(family[-1].name for family in families)}
    parents = tuple(tuple([index[parent.name] for parent in family[:-1]]) for family in families)
    variables, experience = tuple(family[-1] for family in families), _experience(draft, families)
    network = Network(variables, parents, tables, draft.name, experience, gates=gates if any(gates) else ())
    decisions = tuple(node for name, node in index.items() if draft.kinds[name] == "decision")
    utilities = tuple(_utility(draft, family, index) for family in valued)
    remembers = draft.remembers and bool(decisions)
    network = replace(network, decisions=decisions, utilities=utilities, remembers=remembers)
    return _with_named_bins(network, draft)


def as_distributions(rows: Floats) -> Floats:
    """Exact rows keep their bits, so that a file that is written and read again does not drift."""
    sums = rows.sum(axis=-1, keepdims=True)
    np.divide(rows, sums, out=rows, where=np.abs(sums - 1) > _EXACT)
    return rows


def _fill(written: WrittenTable, family: Family) -> tuple[Floats, Gate | None]:
    filled = written.fill(family)
    if isinstance(filled, Gate):
        return noisy_max_table(filled, shape_of(family[:-1])), filled
    return filled.reshape(shape_of(family)), Gate() if written.is_deterministic else None


def _utility(draft: NetworkDraft, family: Family, index: Mapping[str, int]) -> Utility:
    *parents, own = family
    table, _ = _fill(draft.tables[own.name], family)
    return Utility(own.name, tuple(index[parent.name] for parent in parents), table, own.label, own.position)


def _experience(draft: NetworkDraft, families: Sequence[Family]) -> Floats | None:
    """None unless the file gives it for every table that is uncertain."""
    written = [draft.tables[family[-1].name] for family in families]
    uncertain = (one for one in written if not one.is_deterministic and draft.kinds[one.node] == "chance")
    if not any(one.cases for one in written) or not all(one.cases for one in uncertain):
        return None
    cases = [
        np.broadcast_to(one.cases(family) if one.cases else CERTAIN_CASES, shape_of(family[:-1]))
        for one, family in zip(written, families, strict=True)
    ]
    return np.concatenate(cases, axis=None)


def _with_named_bins(network: Network, draft: NetworkDraft) -> Network:
    """Bins rise, but some tools list states by the alphabet."""
    variables = list(network.variables)
    orders = {network.index[name]: order for name, order in draft.state_orders.items()}
    for node, variable in enumerate(variables):
        is_plain = variable.cuts is None and variable.name not in draft.notes
        if is_plain and (bins := bins_in_names(variable.states)):
            variables[node] = replace(variable, cuts=bins[1])
            draft.numbers[variable.name] = named_edges(variable.states)
            if bins[0] != sorted(bins[0]):
                orders[node] = bins[0]
    return reorder_states(replace(network, variables=tuple(variables)), orders)


def declared_values(draft: NetworkDraft, variable: Variable, name: str) -> Floats | None:
    """What the file's node `name` says of its values, where that is more than the cuts or the states tell."""
    numbers = draft.numbers.get(name, ())
    if variable.cuts is not None:
        ends = min(numbers, default=-math.inf), max(numbers, default=math.inf)
        return assumed_values(variable.cuts, ends=ends) if np.isfinite(ends).any() else None
    is_told = variable.states == tuple(map(number_name, numbers))
    fits = len(numbers) == len(variable.states) and np.isfinite(numbers).all()
    return atoms(numbers) if fits and not is_told and not variable.gap_state else None


def _families(draft: NetworkDraft) -> list[Family]:
    if all(kind == "utility" for kind in draft.kinds.values()):
        raise BnserveError(f"The file declares no nodes{' but utilities' * bool(draft.kinds)}.")
    for table in draft.tables.values():
        for name in (table.node, *table.parents):
            if name not in draft.variables:
                raise error_at(table.line, f"{quote(name)} is not a node. {suggest(name, draft.variables)}")
        if valued := [name for name in table.parents if draft.kinds[name] == "utility"]:
            raise error_at(
                table.line, f"the utility {quote(valued[0])} cannot be a parent: utilities add up."
            )
    if lacking := [name for name in draft.variables if name not in draft.tables]:
        raise BnserveError(f"The file gives no table for {quote_all(lacking)}.")
    return [[draft.variables[n] for n in (*draft.tables[name].parents, name)] for name in draft.variables]


def _normalise(draft: NetworkDraft, families: Iterable[Family], tables: Iterable[Floats]) -> None:
    faults: dict[str, str] = {}
    rescaled = []
    for family, table in zip(families, tables, strict=True):
        worst = np.abs(table.sum(axis=-1) - 1).max()
        if not (worst <= ROUNDED and table.min() >= 0) and (fault := _fault(family, table, draft)):
            faults[family[-1].name] = fault
        elif worst > _EXACT:
            as_distributions(table)
            if worst > _UNREMARKABLE:
                rescaled.append(family[-1].name)
    if faults:
        raise _bad_rows(faults, draft)
    if rescaled:
        message = f"Rows of {quote_all(rescaled)} did not sum to one, and were scaled to do so."
        draft.warnings.append(Notice("rows_scaled", message))


def _fault(family: Family, table: Floats, draft: NetworkDraft) -> str | None:
    rows = table.reshape(-1, table.shape[-1])
    sums = rows.sum(axis=1)
    usable = np.abs(sums - 1) <= ROUNDED
    if draft.allows_counts:
        # A row with nothing as large as one is more likely a slip than a row of counts.
        usable |= (rows.max(axis=1) >= 1) & np.isfinite(sums)
    usable &= rows.min(axis=1) >= 0
    if usable.all():
        return None
    row = int(usable.argmin())
    if rows[row].min() < 0:
        return f"{describe_row(family, row)} has a negative number"
    problem = f"sums to {sums[row]:.6g}, not 1" if sums[row] else "is all zeros"
    return f"{describe_row(family, row)} {problem}"


def _bad_rows(faults: Mapping[str, str], draft: NetworkDraft) -> BnserveError:
    first = next(iter(faults))
    others = f" {len(faults)} nodes have such rows: {quote_all(faults)}." if len(faults) > 1 else ""
    return error_at(draft.tables[first].line, f"{faults[first]}.{others}")
