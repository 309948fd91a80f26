"""Hill climbing over graphs, with a tabu list, restarted from shaken copies of good graphs.

A graph's score is a sum over its families (Heckerman, Geiger and Chickering 1995). So the gain of adding or
removing each arc is kept, a reversal is one of each, and a move changes the gains of just one or two nodes.
An arc that has just moved is tabu for a few steps, which lets a climb cross a dip (Glover 1989).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, log
from typing import NamedTuple

import numpy as np

from bnserve.core.kernels import Flags, Floats, Ints, kernel, starts_of, subkernel
from bnserve.learning.control import Control
from bnserve.learning.search.constraints import Constraints
from bnserve.learning.search.family_scores import FamilyScores

Parents = tuple[int, ...]

# Equivalent graphs differ by rounding errors, which are no gain.
_LEAST_GAIN = 1e-6
# The next restart goes on from a graph that trails the best by less than this many times log(rows).
_SLACK = 2.5
_STEP_WORK = 20_000
_MOST_CACHED_GAINS = 2**23


class _Arcs(NamedTuple):
    """The arcs that may be in the graph, grouped by child. `mirror` is the reverse arc, or -1.

    `parents[node]` lists the node's parents in the graph, and then has -1.
    """

    starts: Ints
    parent: Ints
    child: Ints
    mirror: Ints
    present: Flags
    gain: Floats
    tabu_until: Ints
    parents: Ints


@dataclass(frozen=True)
class Effort:
    """Restarts end after `restarts`, or after `work` more than the first climb took."""

    tabu: int
    restarts: int
    work: float = inf


class Climber:
    """`candidates[node]` are the parents that the search may give a node, besides the required ones."""

    def __init__(self, scores: FamilyScores, constraints: Constraints, candidates: Sequence[Ints]) -> None:
        self._scores, self._constraints, self._candidates = scores, constraints, candidates
        self._arcs = _lay_out(candidates, constraints.required, constraints.max_parents)
        self._starts = self._arcs.starts.tolist()
        self._known: dict[tuple[int, Parents], tuple[float, Floats, Flags]] = {}
        self._cached = self._steps = 0
        self._parents: list[Parents] = list(constraints.required)
        self._family_scores = np.zeros(len(candidates))

    def search(self, effort: Effort, control: Control) -> tuple[list[Parents], list[float]]:
        """The best graph found, and the best score after each climb."""
        for node, parents in enumerate(self._constraints.required):
            control.report(0.2 * node / len(self._parents))
            if control.out_of_time():
                return list(self._constraints.required), []
            self._set(node, parents)
        best, score = self._climb(effort.tabu, control.part(0.2, 0.5))
        start, curve, random, first_work = best, [score], control.rng(1), self._work
        for restart in range(effort.restarts):
            done = max(restart / effort.restarts, (self._work - first_work) / effort.work)
            if done >= 1 or not any(best) or control.out_of_time():
                break
            for node, parents in enumerate(start):
                if parents != self._parents[node]:
                    self._set(node, parents)
            for _ in range(1 + restart % 2):
                self._shake(random)
            found, score = self._climb(effort.tabu, control.part(0.5 + done / 2, 0.5 + done / 2))
            if score > curve[-1] - _LEAST_GAIN:
                best = found
            if score > curve[-1] - _SLACK * log(self._scores.data.total + 1):
                start = found
            curve.append(max(score, curve[-1]))
        return best, curve

    @property
    def _work(self) -> int:
        return self._scores.work + self._steps * (_STEP_WORK + 5 * len(self._arcs.gain))

    def _climb(self, tabu: int, control: Control) -> tuple[list[Parents], float]:
        """Take the best move until `tabu` moves in a row have led to no better graph."""
        arcs, first_step = self._arcs, self._steps
        score = top = float(self._family_scores.sum())
        best, stale = self._parents.copy(), 0
        while not control.out_of_time():
            control.report((self._steps - first_step) / (2 * len(best)))
            self._steps += 1
            arc, reverse, gain = _best_move(arcs, self._steps, top - score + _LEAST_GAIN)
            stale = 0 if score + gain > top + _LEAST_GAIN else stale + 1
            if arc < 0 or stale > tabu:
                break
            parent, child = int(arcs.parent[arc]), int(arcs.child[arc])
            self._toggle(parent, child)
            if reverse:
                self._toggle(child, parent)
            arcs.tabu_until[arc] = arcs.tabu_until[arcs.mirror[arc]] = self._steps + tabu
            score += gain
            if not stale:
                best, top = self._parents.copy(), score
        return best, top

    def _shake(self, random: np.random.Generator) -> None:
        """Turn round all the arcs into one node, or all those out of it. Neither can make a cycle."""
        arcs = self._arcs
        arcs.tabu_until[:] = 0
        movable = np.flatnonzero(arcs.present & (arcs.gain > -inf))
        if len(movable) == 0:
            return
        ends = arcs.child if random.random() < 0.5 else arcs.parent
        node = ends[movable[random.integers(len(movable))]]
        chosen = movable[ends[movable] == node].tolist()
        for arc in chosen:
            self._toggle(int(arcs.parent[arc]), int(arcs.child[arc]))
        held = (ends[arcs.present[:-1]] == node).any()  # A required arc could close a cycle.
        for arc in chosen:
            if not held and arcs.gain[arcs.mirror[arc]] > -inf:
                self._toggle(int(arcs.child[arc]), int(arcs.parent[arc]))

    def _toggle(self, parent: int, child: int) -> None:
        self._set(child, tuple(sorted({*self._parents[child]} ^ {parent})))

    def _set(self, node: int, parents: Parents) -> None:
        known = self._known.get((node, parents))
        if known is None:
            if self._cached > _MOST_CACHED_GAINS:
                self._known, self._cached = {}, 0
            known = self._known[node, parents] = self._gains(node, parents)
            self._cached += len(known[1]) + 50
        span = slice(self._starts[node], self._starts[node] + len(known[1]))
        self._family_scores[node], self._arcs.gain[span], self._arcs.present[span] = known
        self._arcs.parents[node, : len(parents) + 1] = (*parents, -1)
        self._parents[node] = parents

    def _gains(self, node: int, parents: Parents) -> tuple[float, Floats, Flags]:
        """A family's score; what adding or removing each candidate would gain; and which are parents."""
        scores, candidates = self._scores, self._candidates[node]
        score, gains = scores.of(node, parents), np.full(len(candidates), -inf)
        present = np.zeros(len(candidates), np.bool_)
        for parent, loss in scores.losses(node, parents).items():
            if parent not in self._constraints.required[node]:
                place = candidates.searchsorted(parent)
                present[place], gains[place] = True, -loss
        if len(parents) < self._constraints.max_parents:
            gains[~present] = scores.with_each(node, parents, candidates[~present]) - score
        return score, gains, present


def _lay_out(candidates: Sequence[Ints], required: Sequence[Parents], max_parents: int) -> _Arcs:
    """Required arcs follow each node's candidates. One spare entry at the end takes the index -1."""
    groups = [
        np.append(free, np.array(held, np.int64)) for free, held in zip(candidates, required, strict=True)
    ]
    starts, parent = starts_of(map(len, groups)), np.concatenate(groups)
    child = np.repeat(np.arange(len(groups)), np.diff(starts))
    present = np.zeros(len(parent) + 1, np.bool_)
    for end, held in zip(starts[1:], required, strict=True):
        present[end - len(held) : end] = True
    keys, reversed_keys = child * len(groups) + parent, parent * len(groups) + child
    _, arcs, mirrors = np.intersect1d(keys, reversed_keys, assume_unique=True, return_indices=True)
    mirror = np.full(len(parent), -1)
    mirror[arcs] = mirrors
    gain, tabu_until = np.full(len(present), -inf), np.zeros(len(present), np.int64)
    parents = np.full((len(groups), max(max_parents, *map(len, required)) + 1), -1)
    return _Arcs(starts, parent, child, mirror, present, gain, tabu_until, parents)


@kernel
def _best_move(arcs: _Arcs, step: int, record_gain: float) -> tuple[int, bool, float]:
    """The arc to add, remove or reverse, or -1. A tabu move is open only if it gains enough for a record."""
    queue, queued = np.empty(len(arcs.parents), np.int64), np.zeros(len(arcs.parents), np.int64)
    best, reverse, top = -1, False, -np.inf
    for arc in range(len(arcs.parent)):
        gain, present = arcs.gain[arc], arcs.present[arc]
        if gain <= top and not present:
            continue
        # First the arc is added or removed, and then it is reversed. A cycle is looked for last, as it costs.
        parent, child, mirror = arcs.parent[arc], arcs.child[arc], arcs.mirror[arc]
        floor = record_gain if arcs.tabu_until[arc] >= step else -np.inf
        if gain > max(top + 1e-9, floor) and (
            present or not (arcs.present[mirror] or _has_detour(arcs.parents, child, parent, queue, queued))
        ):
            best, reverse, top = arc, False, gain
        gain += arcs.gain[mirror]
        if (
            present
            and gain > max(top + 1e-9, floor)
            and not _has_detour(arcs.parents, parent, child, queue, queued)
        ):
            best, reverse, top = arc, True, gain
    return best, reverse, top


@subkernel
def _has_detour(parents: Ints, start: int, end: int, queue: Ints, queued: Ints) -> bool:
    """Whether a path of two or more arcs leads from `start` to `end`. `queued` is left all zero."""
    queue[0], length, done, found = end, 1, 0, False
    while done < length and not found:
        for parent in parents[queue[done]]:
            if parent < 0:
                break
            if parent == start:
                found = done > 0
            elif not queued[parent]:
                queue[length], queued[parent] = parent, 1
                length += 1
        done += 1
    for place in range(length):
        queued[queue[place]] = 0
    return found
