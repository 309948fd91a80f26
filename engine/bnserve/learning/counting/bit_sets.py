"""One bit a row for each state, so that pairs of states are counted 64 rows at a time.

The rows that have two states are the bits that their two sets share, and the processor counts a word's bits
in one step. Each class has words of its own, so that one pass gives the counts by class.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bnserve.core.kernels import Codes, Ints, kernel

_MOST_SLOTS = 16


class BitSets(NamedTuple):
    words: NDArray[np.uint64]  # [set, word]
    first_sets: Ints  # [node] the set of its first slot, or -1 if it has too many to have sets
    word_starts: Ints  # [class + 1] each class's rows have words of their own
    totals: Ints  # [set, class]


def bit_sets(codes: Codes, nodes: Ints, slots: Ints, labels: Codes, class_counts: Ints) -> BitSets:
    """The sets of some `nodes` of `codes[node, row]`, which have so many `slots` each."""
    sets = slots * (slots <= _MOST_SLOTS)
    first_sets = np.where(sets > 0, sets.cumsum() - sets, -1)
    word_starts = np.append(0, (class_counts // 64 + 1).cumsum())
    words = np.zeros((sets.sum(), word_starts[-1]), np.uint64)
    _set_bits(codes, nodes, first_sets, labels, word_starts, words)
    # `reduceat` would first widen every word's count, to as much memory again as the sets take.
    totals = np.empty((len(words), len(class_counts)), np.int64)
    for label, (start, end) in enumerate(pairwise(word_starts.tolist())):
        np.bitwise_count(words[:, start:end]).sum(axis=1, out=totals[:, label])
    return BitSets(words, first_sets, word_starts, totals)


@kernel
def _set_bits(
    codes: Codes, nodes: Ints, first_sets: Ints, labels: Codes, word_starts: Ints, words: NDArray[np.uint64]
) -> None:
    # Neighbouring rows go to different words, so that their writes do not wait for each other.
    places, filled = np.empty(len(labels), np.uint32), np.zeros(len(word_starts), np.int64)
    for row in range(len(labels)):
        label = labels[row]
        span = word_starts[label + 1] - word_starts[label]
        places[row] = (word_starts[label] + filled[label] % span) * 64 + filled[label] // span
        filled[label] += 1
    for place in range(len(nodes)):
        if first_sets[place] >= 0:
            column, own = codes[nodes[place]], words[first_sets[place] :]
            for row in range(len(labels)):
                own[column[row], places[row] >> np.uint32(6)] |= np.uint64(1) << np.uint64(places[row] & 63)
