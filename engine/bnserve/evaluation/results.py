"""What an evaluation gives: predictions for held-out rows, and their scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from bnserve.core.kernels import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class PartlyKnown:
    """The held-out rows at some `places`, predicted again with cells hidden: their `posteriors` by level."""

    places: Ints
    posteriors: Mapping[str, Floats]


class Scored:
    """Rows that were scored by a model which never saw them.

    `rows` are positions in the training table, or in the test dataset if one was given. A table of
    counts has a row in several folds, each with a part of its weight.

    Without `weights` each row counts once. Without `groups` the rows are independent, and a weight of n
    counts as n of them; with them, only the groups are.
    """

    rows: Ints
    folds: Ints
    weights: Floats | None
    groups: Ints | None

    def take(self, places: Ints | Flags) -> Self:
        """Some of the rows, with their predictions from all cells."""
        arrays = {name: one[places] for name, one in vars(self).items() if isinstance(one, np.ndarray)}
        return type(self)(**arrays)

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.rows)) if self.weights is None else self.weights

    def size(self, among: Flags | slice = slice(None)) -> float:
        """How many rows there are. Weights count only where they are numbers of rows."""
        own = self.row_weights[among]
        return float(own.sum() if self.groups is None else len(own))


@dataclass(frozen=True, eq=False)
class Likelihoods(Scored):
    """The log probability of each row under a network with no target."""

    rows: Ints
    logs: Floats
    folds: Ints
    weights: Floats | None = None
    groups: Ints | None = None


@dataclass(frozen=True, eq=False)
class HeldOut(Scored):
    """A classifier's predictions. Classes are positions in `model.labels`."""

    rows: Ints
    truth: Ints
    posteriors: Floats
    choices: Ints
    folds: Ints
    weights: Floats | None = None
    groups: Ints | None = None
    partly_known: PartlyKnown | None = None

    def by_level(self) -> dict[str, "HeldOut"]:
        """The rows that were tried with cells hidden, at each level, with their most probable classes."""
        if self.partly_known is None:
            return {}
        tried = self.take(self.partly_known.places)
        return {
            level: replace(tried, posteriors=posteriors, choices=posteriors.argmax(axis=1))
            for level, posteriors in self.partly_known.posteriors.items()
        }


@dataclass(frozen=True)
class Scores:
    """Finite metrics by name, each with `<name>_std` over the folds; `per_class` is keyed by class."""

    metrics: Mapping[str, float] = field(default_factory=dict)
    per_class: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
