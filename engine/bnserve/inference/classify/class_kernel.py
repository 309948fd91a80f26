"""The kernel that adds up log P(class, evidence) over the families that a row has whole.

The nodes of all members lie end to end, each member's in topological order. The class is not a node here:
it is the innermost axis of every table that has it. Each member's last family is that of the class.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as at
from numpy.typing import NDArray

from bnserve.core.kernels import Codes, Fields, Flags, Floats, Ints, kernel, subkernel

# From here on, a loop over the classes is long enough to be the inner one.
MANY_CLASSES = 8
_BLOCK = 256
# A node's duty. One whose table cannot change the class while it is whole is idle, or is only read for the
# tables of its children. A gap in a node that has such a child is always summed out.
IDLE, READ, COUNTED, COUNTED_ABOVE_IDLE = range(4)


class FlatFamilies(NamedTuple):
    member_starts: Ints  # [member + 1] first node, and first family: node i has family i
    inputs: Ints  # [node] its row of the codes, or -1 if it is never observed
    sizes: Ints  # [node]
    duties: Ints  # [node]
    map_starts: Ints  # [node] into `state_maps`
    state_maps: NDArray[np.int32]  # -1 for a gap, and then a node's state for each code of the variable
    axis_starts: Ints  # [family + 1] into `axis_nodes` and `axis_strides`
    axis_nodes: Ints  # counted from the member's first node
    axis_strides: Ints
    table_starts: Ints  # [family] into `log_tables`
    class_steps: Ints  # [family] 1 if the table has a class axis, else 0
    log_tables: Floats  # first a zero for each class, which a row takes in place of a family that it lacks


@kernel
def add_whole_families(families: Fields, codes: Codes, limits: Ints, scores: Floats, pending: Flags) -> bool:
    """Score each family that a row has whole. `pending[member, row]` marks where the others matter."""
    layout, (members, rows, _) = FlatFamilies(*families), scores.shape
    for feature in range(len(limits)):
        highest = np.uint16(0)  # of the codes plus one, so that any below a gap's is too high
        for row in range(rows):
            highest = max(highest, np.uint16(codes[feature, row] + 1))
        if highest > limits[feature]:
            raise AssertionError("A code is out of range.")
    widest, any_pending = 0, False
    for member in range(members):
        widest = max(widest, layout.member_starts[member + 1] - layout.member_starts[member])
    scratch = np.empty((widest + 2, min(rows, _BLOCK)), np.int32)
    for member in range(members):
        if rows == 1:
            pending[member, 0] = _add_lone_row(layout, codes, member, scratch, scores)
        else:
            for start in range(0, rows, _BLOCK):
                _add_block(layout, codes, limits, member, start, scratch, scores, pending)
        for row in range(rows):
            any_pending |= pending[member, row]
    return any_pending


@subkernel
def _add_lone_row(layout: FlatFamilies, codes: Codes, member: int, scratch: Codes, scores: Floats) -> bool:
    """As `_add_block`, whose loops take longer to begin than one row takes. Gives whether it is pending."""
    first, end, waits = at(layout.member_starts[member]), at(layout.member_starts[member + 1]), False
    for family in range(first, end):
        duty, feature = layout.duties[family], layout.inputs[family]
        if duty == IDLE:
            continue
        code = codes[at(feature), 0] if feature >= 0 else 0 if family + at(1) == end else -1
        own = layout.state_maps[at(layout.map_starts[family] + code + 1)]
        scratch[family - first, 0] = own
        if duty == READ:
            continue
        offset, unobserved = layout.table_starts[family], 0
        for axis in range(at(layout.axis_starts[family]), at(layout.axis_starts[family + at(1)])):
            state = scratch[at(layout.axis_nodes[axis]), 0]
            offset, unobserved = offset + state * layout.axis_strides[axis], unobserved | state
        if unobserved < 0:
            waits |= own >= 0 or duty == COUNTED_ABOVE_IDLE
            continue
        for label in range(scores.shape[2]):
            scores[member, 0, label] += layout.log_tables[at(offset + label * layout.class_steps[family])]
    return waits


@subkernel
def _add_block(
    layout: FlatFamilies,
    codes: Codes,
    limits: Ints,
    member: int,
    start: int,
    scratch: Codes,
    scores: Floats,
    pending: Flags,
) -> None:
    """`scratch` has a line for each node's states, and two more."""
    rows = min(_BLOCK, scores.shape[1] - start)
    first, end = layout.member_starts[member], layout.member_starts[member + 1]
    offsets, unobserved, waiting = scratch[-2], scratch[-1], pending[member, start:]
    for family in range(first, end):
        own, feature, duty = scratch[family - first], layout.inputs[family], layout.duties[family]
        if duty == IDLE:
            continue
        if feature < 0:
            for row in range(rows):
                own[row] = 0 if family == end - 1 else -1
        else:
            column, state_map = codes[feature, start:], layout.state_maps[layout.map_starts[family] :]
            if layout.sizes[family] == limits[feature]:
                for row in range(rows):
                    own[row] = column[row]
            else:
                for row in range(rows):
                    own[row] = state_map[np.uint16(column[row] + 1)]
        if duty == READ:
            continue
        table_start = layout.table_starts[family]
        for row in range(rows):
            offsets[row], unobserved[row] = table_start, 0
        for axis in range(layout.axis_starts[family], layout.axis_starts[family + 1]):
            states, stride = scratch[layout.axis_nodes[axis]], np.int32(layout.axis_strides[axis])
            for row in range(rows):
                offsets[row] += states[row] * stride
                unobserved[row] |= states[row]
        # A family whose own node is unobserved matters only through an observed descendant.
        for row in range(rows):
            waiting[row] |= (unobserved[row] < 0) & ((own[row] >= 0) | (duty == COUNTED_ABOVE_IDLE))
            offsets[row] *= unobserved[row] >= 0
        _add_rows(layout.log_tables, layout.class_steps[family], offsets, rows, scores[member, start:])


@subkernel
def _add_rows(tables: Floats, step: int, offsets: Codes, rows: int, totals: Floats) -> None:
    # The longer loop goes inside. Unsigned positions spare numba its check for negative indices.
    classes = totals.shape[1]
    if classes == 2:
        for row in range(at(rows)):
            source = np.uint32(offsets[row])
            one, other = tables[source], tables[source + at(step)]
            totals[row, 0], totals[row, 1] = totals[row, 0] + one, totals[row, 1] + other
    elif classes < MANY_CLASSES:
        for label in range(at(classes)):
            shift = label * at(step)
            for row in range(at(rows)):
                totals[row, label] += tables[np.uint32(offsets[row]) + shift]
    else:
        for row in range(at(rows)):
            source = np.uint32(offsets[row])
            shared = tables[source]
            for label in range(at(classes)):
                totals[row, label] += tables[source + label] if step else shared
