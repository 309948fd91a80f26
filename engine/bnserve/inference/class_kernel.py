"""Kernels that add up log P(class, evidence), for all classes at once.

The nodes of all members lie end to end, each member's in topological order. The class is not a node here:
it is the innermost axis of every table that has it. Each member's last family is that of the class.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnserve.arrays import Codes, Flags, Floats, Ints, kernel, subkernel

_BLOCK = 256


class Layout(NamedTuple):
    member_starts: Ints  # [member + 1] first node, and first family: node i has family i
    inputs: Ints  # [node] its row of the codes, or -1 if it is never observed
    sizes: Ints  # [node]
    map_starts: Ints  # [node] into `state_maps`
    state_maps: NDArray[np.int32]  # a node's state for each code of the model's variable
    axis_starts: Ints  # [family + 1] into `axis_nodes` and `axis_strides`
    axis_nodes: Ints  # counted from the member's first node
    axis_strides: Ints
    table_starts: Ints  # [family] into `log_tables`
    class_steps: Ints  # [family] 1 if the table has a class axis, else 0
    log_tables: Floats


class Plan(NamedTuple):
    """The order in which unobserved nodes are summed out, and the most scratch space that it can need."""

    order: Ints  # [node] each member's nodes, counted from its first
    ranks: Ints  # [node] its place in that order
    bucket_cells: int
    message_cells: int
    scope_entries: int


@kernel
def add_whole_families(layout: Layout, codes: Codes, limits: Ints, scores: Floats, pending: Flags) -> bool:
    """Score each family that a row has whole. `pending[member, row]` marks where the others matter."""
    members, rows, classes = scores.shape
    for feature in range(len(limits)):
        highest = np.int16(-1)
        for row in range(rows):
            highest = max(highest, codes[feature, row])
        if highest >= limits[feature]:
            raise AssertionError("A code is out of range.")
    block = min(rows, _BLOCK)
    widest = 0
    for member in range(members):
        widest = max(widest, layout.member_starts[member + 1] - layout.member_starts[member])
    states = np.empty((widest, block), np.int32)
    offsets = np.empty(block, np.int32)
    unobserved = np.empty(block, np.int32)
    for start in range(0, rows, _BLOCK):
        count = min(block, rows - start)
        for member in range(members):
            first, end = layout.member_starts[member], layout.member_starts[member + 1]
            totals = scores[member, start : start + count].reshape(count * classes)
            for family in range(first, end):
                own = states[family - first]
                if layout.inputs[family] >= 0:
                    state_map = layout.state_maps[layout.map_starts[family] :]
                    column = codes[layout.inputs[family], start : start + count]
                    if layout.sizes[family] == limits[layout.inputs[family]]:
                        for row in range(count):
                            own[row] = column[row]
                    else:
                        for row in range(count):
                            own[row] = state_map[np.uint16(column[row])] if column[row] >= 0 else -1
                else:
                    own[:count] = 0 if family == end - 1 else -1
                offsets[:count] = 0
                unobserved[:count] = 0
                for axis in range(layout.axis_starts[family], layout.axis_starts[family + 1]):
                    values, stride = states[layout.axis_nodes[axis]], np.int32(layout.axis_strides[axis])
                    for row in range(count):
                        offsets[row] += values[row] * stride
                        unobserved[row] |= values[row]
                table, step = layout.log_tables[layout.table_starts[family] :], layout.class_steps[family]
                # A family whose own node is unobserved matters only through an observed descendant.
                waiting = pending[member, start : start + count]
                for row in range(count):
                    waiting[row] |= (unobserved[row] < 0) & (own[row] >= 0)
                _add_rows(table, step, offsets, unobserved, count, classes, totals)
    return bool(pending.any())


@subkernel
def _add_rows(
    table: Floats, step: int, offsets: Codes, unobserved: Codes, rows: int, classes: int, totals: Floats
) -> None:
    # The longer loop goes inside. Unsigned positions spare numba its check for negative indices.
    if step == 0 or (classes < 8 and rows >= 8):
        for label in range(classes):
            shift = np.uint32(label * step)
            for row in range(rows):
                if unobserved[row] >= 0:
                    totals[np.uint64(row * classes + label)] += table[np.uint32(offsets[row]) + shift]
    else:
        for row in range(rows):
            if unobserved[row] >= 0:
                source, sink = np.uint64(offsets[row]), np.uint64(row * classes)
                for label in range(classes):
                    totals[sink + np.uint64(label)] += table[source + np.uint64(label)]


@kernel
def add_summed_out(layout: Layout, plan: Plan, codes: Codes, scores: Floats, pending: Flags) -> None:
    """Score the other families by bucket elimination over each row's unobserved nodes."""
    members, rows, classes = scores.shape
    widest = 0
    for member in range(members):
        widest = max(widest, layout.member_starts[member + 1] - layout.member_starts[member])
    states = np.empty(widest, np.int64)
    needed = np.empty(widest, np.bool_)
    heads = np.empty(widest, np.int64)
    factors = np.empty((2 * widest, 4), np.int64)
    scopes = np.empty((plan.scope_entries, 2), np.int64)
    places = np.full(widest, -1, np.int64)
    axes = np.empty((widest, 4), np.int64)
    bucket = np.empty(plan.bucket_cells)
    messages = np.empty(plan.message_cells)
    for member in range(members):
        first, end = layout.member_starts[member], layout.member_starts[member + 1]
        count = end - first
        ranks, sizes = plan.ranks[first:end], layout.sizes[first:end]
        for row in range(rows):
            if not pending[member, row]:
                continue
            for node in range(count):
                column = layout.inputs[first + node]
                code = codes[column, row] if column >= 0 else -1
                states[node] = layout.state_maps[layout.map_starts[first + node] + code] if code >= 0 else -1
                needed[node] = states[node] >= 0 or node == count - 1
                heads[node] = -1

            # Children come first, so that nodes with no observed descendant drop out: they sum to one.
            entries = 0
            for place in range(count):
                node = count - 1 - place
                if not needed[node]:
                    continue
                offset, opening = layout.table_starts[first + node], entries
                for axis in range(layout.axis_starts[first + node], layout.axis_starts[first + node + 1]):
                    other = layout.axis_nodes[axis]
                    if states[other] >= 0:
                        offset += states[other] * layout.axis_strides[axis]
                    else:
                        needed[other] = True
                        scopes[entries, 0], scopes[entries, 1] = other, layout.axis_strides[axis]
                        entries += 1
                if entries > opening:
                    _file(node, offset, opening, entries, factors, scopes, ranks, heads)

            used = 0
            for place in range(count):
                node = plan.order[first + place]
                if heads[node] < 0:
                    continue
                width, cells = _join_scopes(node, heads[node], factors, scopes, sizes, places, axes)
                bucket[: cells * classes] = 0.0
                factor = heads[node]
                while factor >= 0:
                    for axis in range(width):
                        axes[axis, _STRIDE] = 0
                    for entry in range(factors[factor, _OPENING], factors[factor, _CLOSING]):
                        axes[places[scopes[entry, 0]], _STRIDE] = scopes[entry, 1]
                    source = layout.log_tables if factor < count else messages
                    step = layout.class_steps[first + factor] if factor < count else 1
                    _add_factor(source, factors[factor, _OFFSET], step, axes, width, cells, classes, bucket)
                    factor = factors[factor, _NEXT]
                _sum_first_axis(bucket, cells // sizes[node], sizes[node], classes, messages, used)

                opening, stride = entries, classes
                places[node] = -1
                for axis in range(1, width):
                    places[axes[axis, _NODE]] = -1
                    scopes[entries, 0], scopes[entries, 1] = axes[axis, _NODE], stride
                    stride *= axes[axis, _SIZE]
                    entries += 1
                if width == 1:
                    for label in range(classes):
                        scores[member, row, label] += messages[used + label]
                else:
                    _file(count + node, used, opening, entries, factors, scopes, ranks, heads)
                    used += stride


# A factor is a slice of a table, or a message: where its values start, its run of (node, stride) pairs in
# `scopes`, and the next factor in its bucket.
_OFFSET, _OPENING, _CLOSING, _NEXT = range(4)
# An axis of a bucket, the fastest first.
_NODE, _SIZE, _STRIDE, _COUNTER = range(4)


@subkernel
def _file(
    factor: int,
    offset: int,
    opening: int,
    closing: int,
    factors: Ints,
    scopes: Ints,
    ranks: Ints,
    heads: Ints,
) -> None:
    """Put a factor in the bucket of its node that is summed out first."""
    earliest = scopes[opening, 0]
    for entry in range(opening + 1, closing):
        if ranks[scopes[entry, 0]] < ranks[earliest]:
            earliest = scopes[entry, 0]
    factors[factor, _OFFSET], factors[factor, _NEXT] = offset, heads[earliest]
    factors[factor, _OPENING], factors[factor, _CLOSING] = opening, closing
    heads[earliest] = factor


@subkernel
def _join_scopes(
    node: int, factor: int, factors: Ints, scopes: Ints, sizes: Ints, places: Ints, axes: Ints
) -> tuple[int, int]:
    axes[0, _NODE], axes[0, _SIZE], places[node] = node, sizes[node], 0
    width, cells = 1, sizes[node]
    while factor >= 0:
        for entry in range(factors[factor, _OPENING], factors[factor, _CLOSING]):
            other = scopes[entry, 0]
            if places[other] < 0:
                axes[width, _NODE], axes[width, _SIZE], places[other] = other, sizes[other], width
                width += 1
                cells *= sizes[other]
        factor = factors[factor, _NEXT]
    return width, cells


@subkernel
def _add_factor(
    source: Floats, offset: int, step: int, axes: Ints, width: int, cells: int, classes: int, bucket: Floats
) -> None:
    for axis in range(width):
        axes[axis, _COUNTER] = 0
    for cell in range(cells):
        for label in range(classes):
            bucket[np.uint64(cell * classes + label)] += source[np.uint64(offset + label * step)]
        for axis in range(width):
            offset += axes[axis, _STRIDE]
            axes[axis, _COUNTER] += 1
            if axes[axis, _COUNTER] < axes[axis, _SIZE]:
                break
            offset -= axes[axis, _STRIDE] * axes[axis, _SIZE]
            axes[axis, _COUNTER] = 0


@subkernel
def _sum_first_axis(bucket: Floats, cells: int, size: int, classes: int, messages: Floats, at: int) -> None:
    for cell in range(cells):
        for label in range(classes):
            start = cell * size * classes + label
            top = -np.inf
            for state in range(size):
                top = max(top, bucket[np.uint64(start + state * classes)])
            if top > -np.inf:
                total = 0.0
                for state in range(size):
                    total += np.exp(bucket[np.uint64(start + state * classes)] - top)
                top += np.log(total)
            messages[at + cell * classes + label] = top
