"""The kernel that scores the families in which a row has gaps, by bucket elimination for all classes at once.

The method is Dechter's (1999). For one row and one network, each table is sliced at the observed states and
filed in the bucket of its unobserved node that goes first. A bucket's factors are multiplied, its node is
summed out, and the message is filed in turn, until only the class is left. A network sees a row through its
own few bins, so many rows look alike to it; those take the scores of the last such row.

It multiplies plain probabilities, with no scaling. No factor is above one, so what underflow takes from a
result is nothing beside `_TINY`. A row whose result falls below that is worked out again in logs.

Positions are unsigned, which spares numba its check for negative ones. Which cells are gaps cannot be
foreseen, so lists grow by adding a comparison and not by a branch.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as at
from numpy.typing import NDArray

from bnserve.core.kernels import Codes, Fields, Flags, Floats, Ints, kernel, subkernel
from bnserve.inference.classify.class_kernel import MANY_CLASSES, FlatFamilies

_TINY = 1e-250
_SMALL = 1e-60
_REMEMBERED_BITS = 12
_MOST_PATTERNS = 2.0**62
# Fibonacci hashing spreads the patterns over the places.
_GOLDEN = at(0x9E3779B97F4A7C15)


class Plan(NamedTuple):
    """The order in which unobserved nodes are summed out, and the most scratch space that it can need."""

    tables: Floats  # plain probabilities, laid out as the log tables are
    order: Ints  # [node] each member's nodes, counted from its first
    ranks: Ints  # [node] its place in that order
    nodes: int
    bucket_cells: int
    message_cells: int
    scope_entries: int
    row_cells: int  # the most that one row can touch, in all members


class _Work(NamedTuple):
    """A factor is a table that the row has sliced, numbered as its node, or a message, numbered after all."""

    nodes: Ints  # [node, field]
    factors: Ints  # [factor, field]
    scopes: Ints  # [entry, field] each factor has a run of these, one for each unobserved node
    gaps: Ints  # the unobserved nodes, in the order of elimination
    offsets: NDArray[np.uint32]  # [cell] where one factor has each cell of the bucket
    bucket: Floats  # [state, cell, class]
    messages: Floats
    result: Floats  # [field, class] the row's result is a product times the exponential of a log
    remembered: Ints  # [place, field] a pattern of states, and the last row that had it


_STATE, _NEEDED, _FIRST_FACTOR, _HELD_STRIDE = range(4)
_OFFSET, _OPENING, _CLOSING, _NEXT = range(4)
_NODE, _STRIDE = range(2)
_PRODUCT, _LOG = range(2)
_PATTERN, _ROW = range(2)


@kernel
def add_summed_out(
    families: Fields, planned: Fields, codes: Codes, scores: Floats, pending: Flags, stopped: Flags
) -> None:
    """Add to `scores[member, row, class]` wherever `pending[member, row]` is set, until `stopped[0]` is."""
    layout, plan = FlatFamilies(*families), Plan(*planned)
    members, rows, classes = scores.shape
    work = _Work(
        np.empty((plan.nodes, 4), np.int64),
        np.empty((2 * plan.nodes, 4), np.int64),
        np.empty((plan.scope_entries + 1, 2), np.int64),
        np.empty(plan.nodes + 1, np.int64),
        np.empty(plan.bucket_cells // classes, np.uint32),
        np.empty(plan.bucket_cells),
        np.empty(plan.message_cells),
        np.empty((2, classes)),
        np.empty((2 ** min(rows, _REMEMBERED_BITS), 2), np.int64),
    )
    for member in range(members):
        first, end = layout.member_starts[member], layout.member_starts[member + 1]
        _add_member(layout, plan, work, first, end - first, codes, scores[member], pending[member], stopped)


@subkernel
def _add_member(
    layout: FlatFamilies,
    plan: Plan,
    work: _Work,
    first: int,
    count: int,
    codes: Codes,
    scores: Floats,
    pending: Flags,
    stopped: Flags,
) -> None:
    rows, classes = scores.shape
    patterns = 1.0
    for node in range(first, first + count):
        patterns *= layout.sizes[node] + 1
    for place in range(len(work.remembered)):
        work.remembered[place, _PATTERN] = -1
    for row in range(rows):
        if stopped[0]:
            return
        if not pending[row]:
            continue
        # One loop serves both tries, so that the elimination is compiled once.
        for in_logs in (False, True):
            gaps = _read_row(layout, plan, work, first, count, codes, row)
            twin = row if in_logs or patterns > _MOST_PATTERNS else _twin(layout, work, first, count, row)
            if twin != row:
                for label in range(at(classes)):
                    scores[at(row), label] = scores[at(twin), label]
                break
            entries = _file_tables(layout, plan, work, first, count)
            if _eliminate(layout, plan, work, first, count, gaps, entries, in_logs):
                for label in range(at(classes)):
                    scores[at(row), label] += work.result[_LOG, label] + np.log(work.result[_PRODUCT, label])
                break


@subkernel
def _twin(layout: FlatFamilies, work: _Work, first: int, count: int, row: int) -> int:
    """An earlier row with the states that were just read, or else this row, which is then remembered."""
    pattern = 0
    for node in range(count):
        pattern = pattern * (layout.sizes[at(first + node)] + 1) + work.nodes[at(node), _STATE] + 1
    place = (at(pattern) * _GOLDEN >> at(64 - _REMEMBERED_BITS)) & at(len(work.remembered) - 1)
    if work.remembered[place, _PATTERN] != pattern:
        work.remembered[place, _PATTERN], work.remembered[place, _ROW] = pattern, row
    return work.remembered[place, _ROW]  # type: ignore[no-any-return]


@subkernel
def _read_row(
    layout: FlatFamilies, plan: Plan, work: _Work, first: int, count: int, codes: Codes, row: int
) -> int:
    """Gives the number of gaps."""
    nodes, gaps = work.nodes, 0
    for place in range(first, first + count):
        node = plan.order[at(place)]
        column, map_start = layout.inputs[at(first + node)], layout.map_starts[at(first + node)]
        code = codes[at(column), at(row)] if column >= 0 else -1
        state = layout.state_maps[at(map_start + code + 1)]
        nodes[at(node), _STATE], nodes[at(node), _NEEDED] = state, (state >= 0) | (node == count - 1)
        nodes[at(node), _FIRST_FACTOR], nodes[at(node), _HELD_STRIDE] = -1, 0
        work.gaps[at(gaps)] = node
        gaps += state < 0
    return gaps


@subkernel
def _file_tables(layout: FlatFamilies, plan: Plan, work: _Work, first: int, count: int) -> int:
    """Children come first, so that nodes with no observed descendant drop out. Gives the entries used."""
    nodes, scopes, entries = work.nodes, work.scopes, 0
    for place in range(count):
        node = count - 1 - place
        offset, opening, needed = layout.table_starts[at(first + node)], entries, nodes[at(node), _NEEDED]
        for axis in range(
            at(layout.axis_starts[at(first + node)]), at(layout.axis_starts[at(first + node + 1)])
        ):
            other, stride = at(layout.axis_nodes[axis]), layout.axis_strides[axis]
            offset += max(nodes[other, _STATE], 0) * stride
            nodes[other, _NEEDED] |= needed
            scopes[at(entries), _NODE], scopes[at(entries), _STRIDE] = other, stride
            entries += (nodes[other, _STATE] < 0) & needed
        if entries > opening:
            _file(plan, work, first, node, offset, opening, entries)
    return entries


@subkernel
def _file(plan: Plan, work: _Work, first: int, factor: int, offset: int, opening: int, closing: int) -> None:
    """Put a factor in the bucket of its node that is summed out first."""
    home, fields = work.scopes[at(opening), _NODE], work.factors[at(factor)]
    for entry in range(at(opening + 1), at(closing)):
        if plan.ranks[at(first + work.scopes[entry, _NODE])] < plan.ranks[at(first + home)]:
            home = work.scopes[entry, _NODE]
    fields[_OFFSET], fields[_OPENING], fields[_CLOSING] = offset, opening, closing
    fields[_NEXT], work.nodes[at(home), _FIRST_FACTOR] = work.nodes[at(home), _FIRST_FACTOR], factor


@subkernel
def _eliminate(
    layout: FlatFamilies,
    plan: Plan,
    work: _Work,
    first: int,
    count: int,
    gaps: int,
    entries: int,
    in_logs: bool,
) -> bool:
    """Fill in the result, or give false if it is too small to trust."""
    classes, used = work.result.shape[1], 0
    for label in range(at(classes)):
        work.result[_PRODUCT, label], work.result[_LOG, label] = 1.0, 0.0
    for place in range(at(gaps)):
        node = work.gaps[place]
        factor, size, opening = work.nodes[at(node), _FIRST_FACTOR], layout.sizes[at(first + node)], entries
        if factor < 0:
            continue
        entries, length = _join_scopes(layout, work, first, node, opening)
        for cell in range(at(size * length)):
            work.bucket[cell] = 0.0 if in_logs else 1.0
        while factor >= 0:
            cells = _spread_offsets(layout, work, first, factor, opening, entries + 1)
            source = work.messages if factor >= count else layout.log_tables if in_logs else plan.tables
            step = 1 if factor >= count else layout.class_steps[at(first + factor)]
            _multiply(work.bucket, source, work.offsets, step, cells, classes, in_logs)
            factor = work.factors[at(factor), _NEXT]
        _sum_states(work.bucket, size, length, in_logs, work.messages, used)
        if entries > opening:
            _file(plan, work, first, count + node, used, opening, entries)
            used += length
        elif not _take_in(work.result, work.messages, used, in_logs):
            return False
    return True


@subkernel
def _join_scopes(layout: FlatFamilies, work: _Work, first: int, node: int, entries: int) -> tuple[int, int]:
    """List the message's scope, and after it the bucket's own node. Gives the scope's end, and its length."""
    nodes, scopes, opening = work.nodes, work.scopes, entries
    factor, length = nodes[at(node), _FIRST_FACTOR], work.result.shape[1]
    nodes[at(node), _HELD_STRIDE] = 1
    while factor >= 0:
        for entry in range(at(work.factors[at(factor), _OPENING]), at(work.factors[at(factor), _CLOSING])):
            other = scopes[entry, _NODE]
            if not nodes[at(other), _HELD_STRIDE]:
                nodes[at(other), _HELD_STRIDE] = 1
                scopes[at(entries), _NODE], scopes[at(entries), _STRIDE] = other, length
                entries += 1
                length *= layout.sizes[at(first + other)]
        factor = work.factors[at(factor), _NEXT]
    scopes[at(entries), _NODE] = node
    for entry in range(at(opening), at(entries + 1)):
        nodes[at(scopes[entry, _NODE]), _HELD_STRIDE] = 0
    return entries, length


@subkernel
def _spread_offsets(
    layout: FlatFamilies, work: _Work, first: int, factor: int, opening: int, closing: int
) -> int:
    """Find the factor's place for each cell of the bucket whose nodes are these entries. Gives the cells."""
    nodes, scopes, offsets = work.nodes, work.scopes, work.offsets
    for entry in range(at(work.factors[at(factor), _OPENING]), at(work.factors[at(factor), _CLOSING])):
        nodes[at(scopes[entry, _NODE]), _HELD_STRIDE] = scopes[entry, _STRIDE]
    offsets[0], cells = work.factors[at(factor), _OFFSET], 1
    for entry in range(at(opening), at(closing)):
        node = scopes[entry, _NODE]
        size, stride = layout.sizes[at(first + node)], nodes[at(node), _HELD_STRIDE]
        nodes[at(node), _HELD_STRIDE] = 0
        for cell in range(at(cells * (size - 1))):
            offsets[cell + at(cells)] = offsets[cell] + stride
        cells *= size
    return cells


@subkernel
def _multiply(
    bucket: Floats, source: Floats, offsets: Codes, step: int, cells: int, classes: int, in_logs: bool
) -> None:
    # The longer loop goes inside.
    if in_logs or classes < MANY_CLASSES:
        for label in range(classes):
            for cell in range(cells):
                value, sink = source[at(offsets[at(cell)] + label * step)], at(cell * classes + label)
                bucket[sink] = bucket[sink] + value if in_logs else bucket[sink] * value
        return
    for cell in range(cells):
        start, sink = at(offsets[at(cell)]), at(cell * classes)
        shared = source[start]
        for label in range(at(classes)):
            bucket[sink + label] *= source[start + label] if step else shared


@subkernel
def _sum_states(bucket: Floats, size: int, length: int, in_logs: bool, messages: Floats, start: int) -> None:
    for cell in range(at(length)):
        messages[at(start) + cell] = bucket[cell]
    for state in range(1, size):
        for cell in range(at(length)):
            total, value = messages[at(start) + cell], bucket[at(state * length) + cell]
            messages[at(start) + cell] = np.logaddexp(total, value) if in_logs else total + value


@subkernel
def _take_in(result: Floats, messages: Floats, start: int, in_logs: bool) -> bool:
    """Join a message that has only the class axis to the result. False if that is now too small to trust."""
    classes, least = result.shape[1], 1.0
    for label in range(at(classes)):
        if in_logs:
            result[_LOG, label] += messages[at(start) + label]
        else:
            result[_PRODUCT, label] *= messages[at(start) + label]
            least = min(least, result[_PRODUCT, label])
    for label in range(classes if least < _SMALL else 0):
        result[_LOG, label] += np.log(result[_PRODUCT, label])
        result[_PRODUCT, label] = 1.0
    return least >= _TINY
