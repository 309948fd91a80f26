"""How the features of a row share the move from the prior to the posterior: of a class's log odds, or a mean.

The shares are Shapley values (Shapley 1953): a feature's is the mean, over every order in which the features
could become known, of the change that it makes when its turn comes. Features whose turn has not come are
summed out. All three ways here add up to the whole move. Their slow twin, in the tests, walks every order.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import comb
from typing import NamedTuple

import numpy as np

from bnserve.core.kernels import UNOBSERVED, Codes, Flags, Floats, Ints, starts_of
from bnserve.core.network import Variable
from bnserve.inference.classify.pooling import log_sum

# The log odds that stand for a certainty. They are odds of about 1e13 to one.
CERTAIN_LOG_ODDS = 30.0
# For each row of a table, `reasons` may score this many sets of features, and this many sets times networks.
_MOST_SETS = 256
_MOST_NETWORK_SETS = 1_200
_BLOCK_CELLS = 2**21

# From `codes[feature, row]` and each row's class to the figure whose move is shared.
Figure = Callable[[Codes, Ints], Floats]


class Reason(NamedTuple):
    feature: str
    state: str
    contribution: float


@dataclass(frozen=True, eq=False)
class Reasons:
    """`reasons[row]` has a row's, largest first. The arrays are `[row, rank]`, with -1 and NaN for none."""

    variables: Sequence[Variable]
    features: Ints
    states: Codes
    contributions: Floats

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, row: int) -> list[Reason]:
        ranked = zip(
            *(each[row].tolist() for each in (self.features, self.states, self.contributions)), strict=True
        )
        return [
            Reason(self.variables[at].name, self.variables[at].states[state], contribution)
            for at, state, contribution in ranked
            if at >= 0
        ]


class Apportioner:
    """Takes int16 `codes[feature, row]` and a class for each row, and gives `contributions[row, feature]`."""

    def __init__(self, figure: Figure, variables: Sequence[Variable], networks: int, classes: int) -> None:
        self._figure, self._variables, self._classes = figure, variables, classes
        self._state_starts = starts_of(len(variable.states) for variable in variables)
        self._block = max(1, _BLOCK_CELLS // max(len(variables), networks * classes))
        self._most_exact = max(3, int(np.log2(min(_MOST_SETS, _MOST_NETWORK_SETS / networks))))

    def reasons(self, codes: Codes, labels: Ints, count: int) -> Reasons:
        """The largest contributions, whatever their sign. A row's do not depend on the other rows."""
        shape = (len(labels), min(count, len(codes)))
        features, contributions = np.full(shape, -1), np.full(shape, np.nan)
        for rows, observed in self._by_number_observed(codes):
            way = self.exactly if observed.shape[1] <= self._most_exact else self.from_both_ends
            shares = way(codes[:, rows], labels[rows], observed)
            ranks = np.argsort(-np.abs(shares), axis=1, kind="stable")[:, :count]
            features[rows, : ranks.shape[1]] = np.take_along_axis(observed, ranks, axis=1)
            contributions[rows, : ranks.shape[1]] = np.take_along_axis(shares, ranks, axis=1)
        states = np.where(features < 0, UNOBSERVED, np.take_along_axis(codes.T, features, axis=1))
        return Reasons(self._variables, features, states, contributions)

    def exactly(self, codes: Codes, labels: Ints, observed: Ints) -> Floats:
        """From every set of the features in `observed[row, place]`. Gives `[row, place]`."""
        count = observed.shape[1]
        sets = (np.arange(2**count)[:, np.newaxis] >> np.arange(count)) % 2 == 1
        # The chance that a given set of each size is just what comes before a feature.
        chances = np.array([*(1 / (count * comb(count - 1, size)) for size in range(count)), 0.0])
        sizes = sets.sum(axis=1, keepdims=True)
        factors = np.where(sets, chances[sizes - 1], -chances[sizes])
        return np.asarray(self.figures(codes, labels, observed, sets) @ factors)

    def from_orders(self, codes: Codes, labels: Ints, observed: Ints, pairs: int) -> Floats:
        """An estimate from each of some seeded orders, taken with its reverse, as `[row, pair, place]`."""
        count, random = observed.shape[1], np.random.default_rng(0)
        turns = np.vstack(
            [_latin_square(count, min(count, pairs - done), random) for done in range(0, pairs, count)]
        )
        turns = np.stack([turns, count - 1 - turns], axis=1)
        sets = turns[:, :, np.newaxis] < np.arange(count + 1)[:, np.newaxis]
        figures = self.figures(codes, labels, observed, sets.reshape(-1, count)).reshape(
            -1, pairs, 2, count + 1
        )
        return np.asarray(np.take_along_axis(np.diff(figures), turns[np.newaxis], axis=-1).mean(axis=2))

    def from_both_ends(self, codes: Codes, labels: Ints, observed: Ints) -> Floats:
        """An estimate from what each feature changes when it comes first, and when it comes last.

        The mean of the two is exact where features interact only in pairs. What it leaves of the whole move
        goes to the features by how much their two changes differ.
        """
        count = observed.shape[1]
        sets = np.vstack([np.ones(count, np.bool_), ~np.eye(count, dtype=np.bool_)])
        figures, (prior, alone) = (
            self.figures(codes, labels, observed, sets),
            self._alone(codes, labels, observed),
        )
        first, last = alone - prior, figures[:, :1] - figures[:, 1:]
        shares, doubts = (first + last) / 2, np.abs(first - last) + 1e-12
        left = figures[:, :1] - prior - shares.sum(axis=1, keepdims=True)
        return np.asarray(shares + left * doubts / doubts.sum(axis=1, keepdims=True))

    def figures(self, codes: Codes, labels: Ints, observed: Ints, sets: Flags) -> Floats:
        """Those of each row's class as `[row, set]`, given the observed features in `sets[set, place]`."""
        figures = np.empty(len(labels) * len(sets))
        for first in range(0, len(figures), self._block):
            rows, chosen = np.divmod(np.arange(first, min(first + self._block, len(figures))), len(sets))
            given = codes.take(rows, axis=1)
            columns, places = np.nonzero(~sets[chosen])
            given[observed[rows[columns], places], columns] = UNOBSERVED
            figures[first : first + self._block] = self._figure(given, labels[rows])
        return figures.reshape(len(labels), len(sets))

    def _alone(self, codes: Codes, labels: Ints, observed: Ints) -> tuple[Floats, Floats]:
        """The figure given nothing, and given each feature alone. Each state that occurs is scored once."""
        states = self._state_starts[observed] + np.take_along_axis(codes.T, observed, axis=1)
        # One line for each pair of a state and a class that occurs. State 0 here stands for nothing known.
        states = np.column_stack([np.zeros_like(labels), states + 1])
        pairs, places = np.unique(states * self._classes + labels[:, np.newaxis], return_inverse=True)
        figures = np.empty(len(pairs))
        for first in range(0, len(pairs), self._block):
            flat, own = np.divmod(pairs[first : first + self._block], self._classes)
            features = np.searchsorted(self._state_starts[1:], flat)
            given = np.full((len(codes), len(flat)), UNOBSERVED, np.int16)
            given[features, np.arange(len(flat))] = flat - 1 - self._state_starts[features]
            figures[first : first + self._block] = self._figure(given, own)
        return figures[places[:, :1]], figures[places[:, 1:]]

    def _by_number_observed(self, codes: Codes) -> Iterator[tuple[Ints, Ints]]:
        """Blocks of rows that have equally many features, with those features as `[row, place]`."""
        counts = np.count_nonzero(codes >= 0, axis=0)
        for count in np.unique(counts[counts > 0]).tolist():
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, 1 + len(alike) * max(len(codes), _MOST_SETS) // _BLOCK_CELLS):
                yield rows, np.nonzero(codes[:, rows].T >= 0)[1].reshape(-1, count)


def _latin_square(size: int, lines: int, random: np.random.Generator) -> Ints:
    """Its first lines. As orders, they give each feature each turn once, which steadies the mean."""
    cyclic = (np.arange(lines)[:, np.newaxis] + random.permutation(size)) % size
    return random.permutation(size)[cyclic]


def against_the_rest(log_posteriors: Floats, labels: Ints) -> Floats:
    """The log odds of each row's class."""
    is_it = np.arange(log_posteriors.shape[1]) == labels[:, np.newaxis]
    rest = log_posteriors[~is_it].reshape(len(labels), -1)
    odds = log_posteriors[is_it] - log_sum(rest, axis=1)
    return np.asarray(np.nan_to_num(odds, posinf=CERTAIN_LOG_ODDS, neginf=-CERTAIN_LOG_ODDS))
