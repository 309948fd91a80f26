"""The message-passing kernel. Call it through `junction_tree`, which checks its arguments.

It is bucket elimination (Dechter 1999). A second pass, back through the buckets, gives every posterior at
once, as in Hugin's junction tree (Jensen, Lauritzen and Olesen 1990). Its slow twin sums the whole joint
table, in the tests' `enumeration.py`.

For each row, the kernel cuts the compiled tree down to what that row needs: barren nodes go, tables are
sliced by the evidence, and the cliques shrink to match. Each free node then has a bucket, which holds the
factors in which it is the first to be eliminated. A bucket multiplies them, a block at a time, and sends
the sum over its node to a later bucket. Only these messages are stored, never a clique's table.

Factors are numbered in three runs, each as long as the nodes: tables, likelihoods, messages.

Nothing underflows. Each factor has a floor, which none of its positive values is below. A bucket whose
floors multiply to less than `_TINY` works in logs. Two floors are marks: zero for a message too wide to
scale, which is kept in logs, and one for a message that is one everywhere, which need not be multiplied.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnserve.core.kernels import Codes, Fields, Flags, Floats, Ints, kernel, subkernel

# What to do once the messages are collected.
POSTERIORS, COUNTS, MAXIMUM, DRAWS, FAMILIES = range(5)

HIGHEST_FLOOR = 0.5
_TINY = 1e-280
_FLAT = 1 - 1e-14
_MOST_AXES = 40
_BLOCK_CELLS = 1024
_OFFSET_CELLS = 8192
# A factor costs about as much to set up as this many multiplications.
_STEPS_PER_FACTOR = 30


class Graph(NamedTuple):
    """A family is a node's parents and then the node; `rank` is each node's place in `order`."""

    sizes: Ints
    family_nodes: Ints
    family_starts: Ints
    table_starts: Ints
    order: Ints
    rank: Ints


class Tables(NamedTuple):
    """All the tables end to end, and the floor of each."""

    values: Floats
    floors: Floats


class _Plan(NamedTuple):
    # By node: its state or -1, whether it has a likelihood, and whether it is not barren.
    state: Ints
    soft: Flags
    kept: Flags
    # By bucket: its first factor or -1, whether a posterior must reach it, the cells of its message, and
    # the log of what the message was divided by.
    first: Ints
    needed: Flags
    cells: Ints
    log_scale: Floats
    # By factor: the bucket's next factor or -1, where its values begin, its floor, and its run of axes.
    following: Ints
    base: Ints
    floor: Floats
    axis_start: Ints
    axis_end: Ints
    # By axis.
    axis_node: Ints
    axis_stride: Ints


class _Bucket(NamedTuple):
    """A walk over one bucket's clique. A block holds the node's states by the message's fastest axes."""

    factors: Ints
    strides: Ints
    cursors: Ints
    offsets: NDArray[np.uint32]
    axis_of: Ints
    axis_sizes: Ints
    digits: Ints
    block: Floats


@kernel
def propagate(
    graph_fields: Fields,
    table_fields: Fields,
    codes: Codes,
    log_likelihoods: Floats,
    likelihood_at: Ints,
    posterior_at: Ints,
    job: int,
    most_steps: float,
    most_cells: int,
    row_weights: Floats,
    seed: int,
    stopped: Flags,
    log_evidence: Floats,
    steps: Floats,
    sums: Floats,
    states: Codes,
) -> float:
    """Fill `log_evidence[row]`, with NaN past a limit, and `steps[row]`, with inf past `most_cells`.

    `likelihood_at[node]` and `posterior_at[node]` are columns of `log_likelihoods` and `sums`, or -1.
    COUNTS adds to the one row of `sums`. FAMILIES gives each row its own counts, and none to barren nodes.
    MAXIMUM and DRAWS fill `states[node, :]`, an equal share a row.
    Gives the most steps of any row. Once `stopped[0]` is set it returns, and its answers mean nothing.
    """
    graph, tables, highest = Graph(*graph_fields), Tables(*table_fields), 0.0
    plan, bucket = _new_plan(graph), _new_bucket(graph.sizes)
    up = down = np.empty(0)
    if job == DRAWS:
        np.random.seed(seed)
    for row in range(codes.shape[1]):
        if stopped[0]:
            return highest
        for node, size in enumerate(graph.sizes):
            if codes[node, row] >= size:
                raise AssertionError("The evidence does not fit the tree.")
        _read_row(graph.sizes, codes, log_likelihoods, likelihood_at, posterior_at, job, row, plan)
        _keep_ancestors(graph, plan.kept, bucket.factors)
        axes, cells = _place_tables(graph, plan)
        cells, steps[row] = _place_messages(graph, plan, bucket.axis_of, axes, cells, most_cells)
        highest = max(highest, steps[row])
        if steps[row] > most_steps:
            log_evidence[row] = np.nan
            continue
        if cells > len(up):
            up, down = np.empty(cells), np.empty(cells)
        total = _load_row(graph.sizes, tables, log_likelihoods, likelihood_at, row, plan, up)
        for node in graph.order:
            if plan.first[node] >= 0 and total > -np.inf and not stopped[0]:
                total += _collect(graph.sizes, tables.values, plan, bucket, node, job == MAXIMUM, up, down)
        log_evidence[row] = total
        if total == -np.inf or stopped[0]:
            continue
        if job in (MAXIMUM, DRAWS):
            share = states.shape[1] // codes.shape[1]
            _choose(graph, tables.values, plan, up, bucket.block, job == DRAWS, states, row * share, share)
            continue
        counting = job in (COUNTS, FAMILIES)
        out, weight = (sums[0], row_weights[row]) if job == COUNTS else (sums[row], 1.0)
        for node in graph.order[::-1]:
            if stopped[0]:
                return highest
            at = posterior_at[node]
            if plan.first[node] >= 0 and plan.needed[node]:
                _distribute(
                    graph.sizes, tables.values, plan, bucket, node, up, down, counting, weight, out, at
                )
            elif at >= 0:
                out[at + plan.state[node]] = 1.0
            if counting and plan.kept[node] and plan.axis_start[node] == plan.axis_end[node]:
                out[plan.base[node]] += weight
    return highest


@subkernel
def _read_row(
    sizes: Ints,
    codes: Codes,
    log_likelihoods: Floats,
    likelihood_at: Ints,
    posterior_at: Ints,
    job: int,
    row: int,
    plan: _Plan,
) -> None:
    """Start a row's plan: each node's state, and whether the evidence or the job bears on it."""
    for node in range(len(sizes)):
        state = 0 if sizes[node] == 1 else codes[node, row]
        soft = False
        if likelihood_at[node] >= 0:
            for column in range(likelihood_at[node], likelihood_at[node] + sizes[node]):
                soft |= log_likelihoods[row, column] != 0
        needed = job == COUNTS or posterior_at[node] >= 0
        plan.state[node], plan.soft[node], plan.first[node] = state, soft, -1
        plan.needed[node] = needed or job == FAMILIES
        plan.kept[node] = needed or soft or state >= 0 or job == MAXIMUM


@subkernel
def _load_row(
    sizes: Ints,
    tables: Tables,
    log_likelihoods: Floats,
    likelihood_at: Ints,
    row: int,
    plan: _Plan,
    up: Floats,
) -> float:
    """Put the likelihoods in place. Gives the log of their scales and of the factors with no free node."""
    nodes, total = len(sizes), 0.0
    for node in range(nodes):
        plan.floor[node] = tables.floors[node]
        if plan.kept[node] and plan.axis_start[node] == plan.axis_end[node]:
            total += np.log(tables.values[plan.base[node]])
        if plan.soft[node] and plan.state[node] >= 0:
            total += log_likelihoods[row, likelihood_at[node] + plan.state[node]]
        elif plan.soft[node]:
            start = plan.base[nodes + node]
            for state in range(sizes[node]):
                up[start + state] = log_likelihoods[row, likelihood_at[node] + state]
            scale, plan.floor[nodes + node] = _scale_logs(up, start, start + sizes[node])
            total += scale
    return total


@kernel
def _new_plan(graph: Graph) -> _Plan:
    nodes = len(graph.sizes)
    axes = len(graph.family_nodes) + nodes * (_MOST_AXES + 1)
    return _Plan(
        np.empty(nodes, np.int64),
        np.empty(nodes, np.bool_),
        np.empty(nodes, np.bool_),
        np.empty(nodes, np.int64),
        np.empty(nodes, np.bool_),
        np.empty(nodes, np.int64),
        np.empty(nodes),
        np.empty(3 * nodes, np.int64),
        np.empty(3 * nodes, np.int64),
        np.empty(3 * nodes),
        np.empty(3 * nodes, np.int64),
        np.empty(3 * nodes, np.int64),
        np.empty(axes, np.int64),
        np.empty(axes, np.int64),
    )


@kernel
def _new_bucket(sizes: Ints) -> _Bucket:
    factors, cells = 2 * len(sizes) + 1, _BLOCK_CELLS
    for size in sizes:
        cells = max(cells, size)
    return _Bucket(
        np.empty(factors, np.int64),
        np.empty(factors * (_MOST_AXES + 1), np.int64),
        np.empty(factors, np.int64),
        np.empty(factors + _OFFSET_CELLS, np.uint32),
        np.empty(len(sizes), np.int64),
        np.empty(_MOST_AXES, np.int64),
        np.empty(_MOST_AXES, np.int64),
        np.empty(cells),
    )


@subkernel
def _keep_ancestors(graph: Graph, kept: Flags, stack: Ints) -> None:
    """The other nodes are barren: they sum to one, so leaving them out cannot hide a zero."""
    count = 0
    for node in range(len(kept)):
        if kept[node]:
            stack[count] = node
            count += 1
    while count:
        count -= 1
        node = stack[count]
        for place in range(graph.family_starts[node], graph.family_starts[node + 1] - 1):
            parent = graph.family_nodes[place]
            if not kept[parent]:
                kept[parent] = True
                stack[count] = parent
                count += 1


@subkernel
def _place_tables(graph: Graph, plan: _Plan) -> tuple[int, int]:
    """Put each sliced table and each likelihood in its bucket. Gives the axes and cells that they take."""
    sizes, rank, axis_node, axis_stride = graph.sizes, graph.rank, plan.axis_node, plan.axis_stride
    nodes, axes, cells = len(sizes), 0, 0
    for node in range(nodes):
        if not plan.kept[node]:
            continue
        plan.axis_start[node], base, stride, home = axes, graph.table_starts[node], 1, -1
        for place in range(graph.family_starts[node + 1] - 1, graph.family_starts[node] - 1, -1):
            other = graph.family_nodes[place]
            if plan.state[other] >= 0:
                base += stride * plan.state[other]
            else:
                axis_node[axes], axis_stride[axes] = other, stride
                axes += 1
                if home < 0 or rank[other] < rank[home]:
                    home = other
            stride *= sizes[other]
        plan.axis_end[node], plan.base[node] = axes, base
        if home >= 0:
            plan.following[node], plan.first[home] = plan.first[home], node
        if plan.soft[node] and plan.state[node] < 0:
            factor = nodes + node
            axis_node[axes], axis_stride[axes] = node, 1
            plan.axis_start[factor], plan.axis_end[factor], plan.base[factor] = axes, axes + 1, cells
            plan.following[factor], plan.first[node] = plan.first[node], factor
            axes += 1
            cells += sizes[node]
    return axes, cells


@subkernel
def _place_messages(
    graph: Graph, plan: _Plan, seen_by: Ints, axes: int, cells: int, most_cells: int
) -> tuple[int, float]:
    """Shape each bucket's message and pass it on. Gives the cells needed, and the steps to collect."""
    sizes, rank, axis_node, axis_stride = graph.sizes, graph.rank, plan.axis_node, plan.axis_stride
    nodes = len(sizes)
    steps = float(_STEPS_PER_FACTOR * nodes)
    for node in range(nodes):
        seen_by[node] = -1
    for node in graph.order:
        factor, message, start, size, count = plan.first[node], 2 * nodes + node, axes, 1, 0
        if factor < 0:
            continue
        seen_by[node] = node
        while factor >= 0:
            for axis in range(plan.axis_start[factor], plan.axis_end[factor]):
                other = axis_node[axis]
                if seen_by[other] == node:
                    continue
                seen_by[other] = node
                size *= sizes[other]
                if cells + size > most_cells:
                    return cells, np.inf
                # The last node to be eliminated varies fastest, so that messages share their layout.
                place = axes
                while place > start and rank[axis_node[place - 1]] < rank[other]:
                    axis_node[place] = axis_node[place - 1]
                    place -= 1
                axis_node[place] = other
                axes += 1
            factor = plan.following[factor]
            count += 1
        stride = 1
        for axis in range(start, axes):
            axis_stride[axis] = stride
            stride *= sizes[axis_node[axis]]
        plan.axis_start[message], plan.axis_end[message] = start, axes
        plan.base[message], plan.cells[node] = cells, size
        cells += size
        steps += (count + 1.0) * (size * sizes[node] + _STEPS_PER_FACTOR)
        if axes > start:
            home = axis_node[axes - 1]
            plan.following[message], plan.first[home] = plan.first[home], message
            plan.needed[home] |= plan.needed[node]
    return cells, steps


@subkernel
def _open(sizes: Ints, plan: _Plan, bucket: _Bucket, node: int) -> tuple[int, int, int, int, bool]:
    """Start a walk. Gives the factors, the message's axes, those in a block, their cells, and `in_logs`.

    `strides` has a row for each factor, with a column for each of the message's axes and one for the node.
    """
    message = 2 * len(sizes) + node
    axes = plan.axis_end[message] - plan.axis_start[message]
    for axis in range(axes):
        other = plan.axis_node[plan.axis_start[message] + axis]
        bucket.axis_of[other], bucket.axis_sizes[axis], bucket.digits[axis] = axis, sizes[other], 0
    bucket.axis_of[node] = axes
    factor, count, floor = plan.first[node], 0, 1.0
    while factor >= 0:
        bucket.factors[count], bucket.cursors[count] = factor, plan.base[factor]
        for axis in range(axes):
            bucket.strides[count * (axes + 1) + axis] = 0
        for axis in range(plan.axis_start[factor], plan.axis_end[factor]):
            bucket.strides[count * (axes + 1) + bucket.axis_of[plan.axis_node[axis]]] = plan.axis_stride[axis]
        floor *= plan.floor[factor]
        factor = plan.following[factor]
        count += 1
    inner_axes, width, widest = 0, 1, min(_BLOCK_CELLS // sizes[node], _OFFSET_CELLS // count)
    while inner_axes < axes and width * bucket.axis_sizes[inner_axes] <= widest:
        width *= bucket.axis_sizes[inner_axes]
        inner_axes += 1
    offsets = bucket.offsets
    for k in range(count):
        start, filled = k * width, 1
        offsets[start] = 0
        for axis in range(inner_axes):
            stride = bucket.strides[k * (axes + 1) + axis]
            for cell in range(start, start + filled * (bucket.axis_sizes[axis] - 1)):
                offsets[np.uint64(cell + filled)] = offsets[np.uint64(cell)] + stride
            filled *= bucket.axis_sizes[axis]
    return count, axes, inner_axes, width, floor < _TINY


@subkernel
def _advance(bucket: _Bucket, count: int, axes: int, inner_axes: int) -> None:
    """Go on to the next block, as an odometer turns, and move each factor's cursor with it."""
    for axis in range(inner_axes, axes):
        bucket.digits[axis] += 1
        move = 1
        if bucket.digits[axis] == bucket.axis_sizes[axis]:
            bucket.digits[axis], move = 0, 1 - bucket.axis_sizes[axis]
        for k in range(count):
            bucket.cursors[k] += move * bucket.strides[k * (axes + 1) + axis]
        if move == 1:
            return


@subkernel
def _multiply(
    values: Floats,
    up: Floats,
    floors: Floats,
    bucket: _Bucket,
    count: int,
    axes: int,
    size: int,
    width: int,
    in_logs: bool,
) -> None:
    """Multiply the block by every factor. Unsigned indices spare the test for negative ones."""
    block, offsets = bucket.block, bucket.offsets
    for k in range(count):
        factor, first = bucket.factors[k], np.uint64(k * width)
        if floors[factor] == 1:
            continue
        is_table = factor < len(floors) // 3
        source = values if is_table else up
        for state in range(size):
            base = np.uint64(bucket.cursors[k] + state * bucket.strides[k * (axes + 1) + axes])
            start = np.uint64(state * width)
            if in_logs:
                for i in range(np.uint64(width)):
                    value = source[base + offsets[first + i]]
                    block[start + i] += np.log(value) if floors[factor] > 0 else value
            else:
                for i in range(np.uint64(width)):
                    block[start + i] *= source[base + offsets[first + i]]


@subkernel
def _collect(
    sizes: Ints,
    values: Floats,
    plan: _Plan,
    bucket: _Bucket,
    node: int,
    greatest: bool,
    up: Floats,
    down: Floats,
) -> float:
    """Write the bucket's message, scaled to a top of one, and give the log of the scale."""
    count, axes, inner_axes, width, in_logs = _open(sizes, plan, bucket, node)
    message, size, block = 2 * len(sizes) + node, sizes[node], bucket.block
    first, end = plan.base[message], plan.base[message] + plan.cells[node]
    for start in range(first, end, width):
        for cell in range(np.uint64(size * width)):
            block[cell] = 0.0 if in_logs else 1.0
        _multiply(values, up, plan.floor, bucket, count, axes, size, width, in_logs)
        at = np.uint64(start)
        for i in range(np.uint64(width)):
            up[at + i], down[at + i] = block[i], 0.0
        for state in range(1, size):
            part = np.uint64(state * width)
            for i in range(np.uint64(width)):
                if greatest:
                    up[at + i] = max(up[at + i], block[part + i])
                elif in_logs:
                    up[at + i] = np.logaddexp(up[at + i], block[part + i])
                else:
                    up[at + i] += block[part + i]
        _advance(bucket, count, axes, inner_axes)
    scale, plan.floor[message] = _scale_logs(up, first, end) if in_logs else _scale(up, first, end)
    plan.log_scale[node] = scale
    return scale


@subkernel
def _scale(up: Floats, start: int, end: int) -> tuple[float, float]:
    """Divide a message by its greatest value. Gives the log of that, and the message's floor."""
    top, bottom, least = 0.0, np.inf, np.inf
    for cell in range(np.uint64(start), np.uint64(end)):
        top, bottom = max(top, up[cell]), min(bottom, up[cell])
        least = min(least, up[cell] if up[cell] > 0 else np.inf)
    inverse = 1 / top
    for cell in range(np.uint64(start), np.uint64(end)):
        up[cell] *= inverse
    return np.log(top), 1.0 if bottom > top * _FLAT else min(least * inverse, HIGHEST_FLOOR)


@subkernel
def _scale_logs(up: Floats, start: int, end: int) -> tuple[float, float]:
    """The same for a message in logs, which stays in logs only if its range is too wide for floats."""
    top, least = -np.inf, np.inf
    for cell in range(start, end):
        top = max(top, up[cell])
        least = min(least, up[cell] if up[cell] > -np.inf else np.inf)
    floor = np.exp(least - top)
    for cell in range(start, end):
        up[cell] = up[cell] - top if floor < _TINY else np.exp(up[cell] - top)
    return top, 0.0 if floor < _TINY else min(floor, HIGHEST_FLOOR)


@subkernel
def _distribute(
    sizes: Ints,
    values: Floats,
    plan: _Plan,
    bucket: _Bucket,
    node: int,
    up: Floats,
    down: Floats,
    counting: bool,
    weight: float,
    out: Floats,
    posterior_at: int,
) -> None:
    """From the posterior over the message's axes, in `down`, to those over each factor's and the node."""
    count, axes, inner_axes, width, in_logs = _open(sizes, plan, bucket, node)
    nodes, size, block = len(sizes), sizes[node], bucket.block
    message, log_scale = 2 * nodes + node, plan.log_scale[node]
    scale = np.exp(log_scale)
    if axes == 0:
        down[plan.base[message]] = weight
    for start in range(plan.base[message], plan.base[message] + plan.cells[node], width):
        at, possible = np.uint64(start), False
        for i in range(np.uint64(width)):
            posterior, sent = down[at + i], up[at + i]
            possible |= posterior > 0
            if in_logs:
                sent = np.log(sent) if plan.floor[message] > 0 else sent
                block[i] = np.log(posterior) - sent - log_scale if posterior > 0 else -np.inf
            else:
                block[i] = posterior / (sent * scale) if posterior > 0 else 0.0
        if possible:
            for state in range(1, size):
                for i in range(np.uint64(width)):
                    block[np.uint64(state * width) + i] = block[i]
            _multiply(values, up, plan.floor, bucket, count, axes, size, width, in_logs)
            if in_logs:
                for cell in range(size * width):
                    block[cell] = np.exp(block[cell])
            for k in range(count):
                factor = bucket.factors[k]
                if factor >= 2 * nodes and plan.needed[factor - 2 * nodes]:
                    _scatter(bucket, k, axes, size, width, down)
                elif factor < nodes and counting:
                    _scatter(bucket, k, axes, size, width, out)
            if posterior_at >= 0:
                for i in range(width):
                    for state in range(size):
                        out[np.uint64(posterior_at + state)] += block[np.uint64(state * width + i)]
        _advance(bucket, count, axes, inner_axes)
    if posterior_at < 0:
        return
    total = 0.0
    for state in range(size):
        total += out[posterior_at + state]
    for state in range(size):
        out[posterior_at + state] /= total


@subkernel
def _scatter(bucket: _Bucket, k: int, axes: int, size: int, width: int, sums: Floats) -> None:
    """Add the block to `sums`, which is laid out like the bucket's factor `k`."""
    block, offsets, first = bucket.block, bucket.offsets, np.uint64(k * width)
    for state in range(size):
        base = np.uint64(bucket.cursors[k] + state * bucket.strides[k * (axes + 1) + axes])
        for i in range(np.uint64(width)):
            sums[base + offsets[first + i]] += block[np.uint64(state * width) + i]


@subkernel
def _choose(
    graph: Graph,
    values: Floats,
    plan: _Plan,
    up: Floats,
    scores: Floats,
    at_random: bool,
    states: Codes,
    first: int,
    count: int,
) -> None:
    """Go back through the buckets, giving each node its best state, or a draw. Barren nodes get -1."""
    nodes = len(graph.sizes)
    for place in range(nodes - 1, -1, -1):
        node = graph.order[place]
        size = graph.sizes[node]
        for column in range(first, first + count):
            factor, best = plan.first[node], 0
            if factor < 0:
                states[node, column] = plan.state[node]
                continue
            for state in range(size):
                scores[state] = 0.0
            while factor >= 0:
                base, stride = plan.base[factor], 0
                for axis in range(plan.axis_start[factor], plan.axis_end[factor]):
                    if plan.axis_node[axis] == node:
                        stride = plan.axis_stride[axis]
                    else:
                        base += plan.axis_stride[axis] * states[plan.axis_node[axis], column]
                for state in range(size):
                    value = values[base + state * stride] if factor < nodes else up[base + state * stride]
                    scores[state] += np.log(value) if plan.floor[factor] > 0 else value
                factor = plan.following[factor]
            for state in range(size):
                # The greatest of the logs, once each has Gumbel noise, is a draw in proportion.
                if at_random and scores[state] > -np.inf:
                    scores[state] += np.random.gumbel(0.0, 1.0)
                if scores[state] > scores[best]:
                    best = state
            states[node, column] = best
