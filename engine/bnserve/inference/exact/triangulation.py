"""An order in which to eliminate a graph's nodes so that the cliques stay small.

Eliminating a node joins all its neighbours, and inference needs a table over them and the node: its clique.
The best order is NP-hard to find. So the nodes that add no arc go first, and the rest are taken greedily, by
the fewest arcs added or the smallest clique (Kjærulff 1990), several times over with noise.
"""

from collections import deque
from collections.abc import Collection, Iterable, Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from bnserve.core.kernels import Floats, Ints, kernel, subkernel

Bits = NDArray[np.uint64]

# No table over more nodes than this could be held, so nothing is spent on such cliques.
_MOST_NEIGHBOURS = 60
# The search holds a bit for each pair of nodes that are left after the easy ones.
_MOST_SEARCHED_NODES = 30_000
_MOST_STEPS = 3e8
_MOST_TRIES = 300
_HOPELESS_CELLS = 1e15
# Weights of the logs of: arcs added, arcs added weighed by their ends' states, and the clique's cells.
_HEURISTICS = ((0.0, 1.0, 0.01), (1.0, 0.0, 0.01), (0.0, 0.0, 1.0), (0.5, 0.5, 0.5), (1.0, 0.0, 0.3))


def elimination_order(
    sizes: Sequence[int], families: Iterable[Collection[int]], uses: float = 5
) -> tuple[list[int], list[frozenset[int]]]:
    """Every node in the order of elimination, and the clique that each one makes, itself included.

    Each family lies within one clique. The search is seeded, and takes about as long as `uses` passes
    over the best cliques found. Where cliques would pass 60 nodes it stops, and all the nodes that are
    left share one clique.
    """
    neighbours: list[set[int]] = [set() for _ in sizes]
    for family in families:
        for node in family:
            neighbours[node].update(family)
    for node, others in enumerate(neighbours):
        others.discard(node)
    cliques = _eliminate_simplicial(neighbours)
    core = [node for node in range(len(sizes)) if node not in cliques]
    if 0 < len(core) <= _MOST_SEARCHED_NODES:
        for node in _search(core, sizes, neighbours, uses):
            cliques[node] = _eliminate(node, neighbours)
    rest = [node for node in core if node not in cliques]
    cliques.update(dict.fromkeys(rest, frozenset(rest)))
    return list(cliques), list(cliques.values())


def total_cells(sizes: Sequence[int], cliques: Iterable[frozenset[int]]) -> float:
    """The cells of all the cliques together; infinite if the search gave up."""
    return sum(
        prod(float(sizes[node]) for node in clique) if len(clique) <= _MOST_NEIGHBOURS + 1 else np.inf
        for clique in cliques
    )


def _eliminate(node: int, neighbours: list[set[int]]) -> frozenset[int]:
    others = neighbours[node]
    for other in others:
        neighbours[other] |= others
        neighbours[other] -= {node, other}
    return frozenset(others | {node})


def _eliminate_simplicial(neighbours: list[set[int]]) -> dict[int, frozenset[int]]:
    """Take out nodes whose neighbours are all joined, which is always best. Of a chordal graph none stay."""
    cliques: dict[int, frozenset[int]] = {}
    queue = deque(sorted(range(len(neighbours)), key=lambda node: len(neighbours[node])))
    waiting = set(queue)
    while queue:
        node = queue.popleft()
        waiting.remove(node)
        others = neighbours[node]
        joined = len(others) - 1
        if joined < _MOST_NEIGHBOURS and all(len(others & neighbours[one]) == joined for one in others):
            cliques[node] = frozenset(others | {node})
            for other in others:
                neighbours[other].remove(node)
            queue.extend(sorted(others - waiting))
            waiting |= others
    return cliques


def _search(core: list[int], sizes: Sequence[int], neighbours: list[set[int]], uses: float) -> list[int]:
    """The best of many greedy orders: each heuristic as it is, and then blurred by noise."""
    joined = _bit_matrix(core, neighbours)
    states = np.array([sizes[node] for node in core], dtype=np.float64)
    random = np.random.default_rng(0)
    best, least, spent = np.empty(0, np.int64), np.inf, 0.0
    for attempt in range(_MOST_TRIES):
        blur = 1e-6 if attempt < len(_HEURISTICS) else random.choice((0.02, 0.1, 0.3, 0.6))
        heuristic = np.array(_HEURISTICS[attempt % len(_HEURISTICS)])
        order = np.empty(len(core), np.int64)
        noise = blur * random.random(len(core))
        done, cells, steps = _greedy(joined.copy(), states, heuristic, noise, least, order)
        if cells < least or attempt == 0:
            best, least = order[:done], cells
        spent += steps
        enough = spent > least * uses or least > _HOPELESS_CELLS
        if spent > _MOST_STEPS or (enough and attempt >= 2):
            break
    return [core[position] for position in best]


def _bit_matrix(core: list[int], neighbours: list[set[int]]) -> Bits:
    position = np.zeros(len(neighbours), np.int64)
    position[core] = np.arange(len(core))
    rows = np.repeat(np.arange(len(core)), [len(neighbours[node]) for node in core])
    columns = position[[other for node in core for other in neighbours[node]]]
    joined = np.zeros((len(core), (len(core) + 63) // 64), np.uint64)
    np.bitwise_or.at(joined, (rows, columns // 64), np.uint64(1) << (columns % 64).astype(np.uint64))
    return joined


@subkernel
def _bit(node: int) -> np.uint64:
    return np.uint64(1) << np.uint64(node & 63)


@subkernel
def _list_neighbours(joined: Bits, node: int, found: Ints) -> int:
    """Fill `found` with the node's neighbours and count them, stopping when it is full."""
    count = 0
    for word in range(joined.shape[1]):
        bits = joined[node, word]
        while bits and count < len(found):
            rest = bits & (bits - np.uint64(1))  # without the lowest bit that is set
            lowest = bits ^ rest
            found[count] = 64 * word + int(np.log2(float(lowest)) + 0.5)
            bits = rest
            count += 1
    return count


@subkernel
def _score(joined: Bits, states: Floats, heuristic: Floats, node: int, found: Ints, count: int) -> float:
    """What eliminating a node with the `count` neighbours in `found` would cost, by this heuristic."""
    if count > _MOST_NEIGHBOURS:
        return np.inf
    added, weighed, cells = 0.0, 0.0, states[node]
    for i in range(count):
        cells *= states[found[i]]
        for j in range(i):
            if not joined[found[i], found[j] >> 6] & _bit(found[j]):
                added += 1
                weighed += states[found[i]] * states[found[j]]
    if added == 0:
        return -1.0
    return float(heuristic[0] * np.log(added) + heuristic[1] * np.log(weighed) + heuristic[2] * np.log(cells))


@kernel
def _greedy(
    joined: Bits, states: Floats, heuristic: Floats, noise: Floats, to_beat: float, order: Ints
) -> tuple[int, float, float]:
    """Eliminate the node of least score, again and again. Gives the nodes done, the cells and the work."""
    nodes, words = joined.shape
    scores = np.empty(nodes)
    stale = np.empty(words, np.uint64)
    found = np.empty(_MOST_NEIGHBOURS + 1, np.int64)
    for word in range(words):
        stale[word] = ~np.uint64(0)
    total = steps = 0.0
    for done in range(nodes):
        best = 0
        for node in range(nodes):
            if stale[node >> 6] & _bit(node):
                count = _list_neighbours(joined, node, found)
                scores[node] = _score(joined, states, heuristic, node, found, count) + noise[node]
                steps += 50 + words + count * (count + 10)
            if scores[node] < scores[best]:
                best = node
        steps += nodes
        if scores[best] == np.inf or total >= to_beat or steps > 10 * _MOST_STEPS:
            return done, np.inf, steps
        order[done], scores[best] = best, np.inf
        count, cells = _list_neighbours(joined, best, found), states[best]
        for word in range(words):
            stale[word] = joined[best, word]
        for i in range(count):
            one = found[i]
            cells *= states[one]
            joined[one, best >> 6] &= ~_bit(best)
            for other in found[:i]:
                if not joined[one, other >> 6] & _bit(other):
                    joined[one, other >> 6] |= _bit(other)
                    joined[other, one >> 6] |= _bit(one)
                    for word in range(words):
                        stale[word] |= joined[one, word] & joined[other, word]
        total += cells
    return nodes, total, steps
