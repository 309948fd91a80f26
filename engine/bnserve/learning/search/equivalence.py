"""Which arcs of a searched graph point the same way in every graph that fits the data as well.

Graphs with the same links and the same colliders describe the same distributions (Verma and Pearl 1990). So
the data settle a collider's arcs, and the user's constraints some others. The four rules of Meek (1995) find
all that follow: arcs that could not be turned without making a new collider or a cycle.
"""

from collections.abc import Callable, Sequence
from itertools import combinations

Arc = tuple[int, int]


def compelled_arcs(parents: Sequence[Sequence[int]], may_turn: Callable[[int, int], bool]) -> set[Arc]:
    """Each is (parent, child). `may_turn(parent, child)` says whether the constraints allow its reverse."""
    linked = [set(own) for own in parents]
    for child, own in enumerate(parents):
        for parent in own:
            linked[parent].add(child)
    causes = [
        {one for one in own if not may_turn(one, child) or set(own) - linked[one] - {one}}
        for child, own in enumerate(parents)
    ]

    def follows(parent: int, child: int) -> bool:
        beside = causes[child] & linked[parent]
        return bool(
            causes[parent] - linked[child]
            or any(parent in causes[between] for between in beside)
            or any(one not in linked[other] for one, other in combinations(beside - causes[parent], 2))
            or any((causes[between] & linked[parent]) - linked[child] for between in beside)
        )

    arcs = {(parent, child) for child, own in enumerate(parents) for parent in own}
    waiting = {(parent, child) for parent, child in arcs if parent not in causes[child]}
    while found := {arc for arc in waiting if follows(*arc)}:
        waiting -= found
        for parent, child in found:
            causes[child].add(parent)
    return arcs - waiting
