"""What an evaluation gives: predictions for held-out rows, and their scores."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bnserve.core.kernels import Flags, Floats, Ints
from bnserve.inference.classify.decisions import decide

# The quantiles that are kept of a held-out number.
LEVELS = np.array([0.05, 0.15, 0.25, 0.35, 0.45, 0.5, 0.55, 0.65, 0.75, 0.85, 0.95])


@dataclass(frozen=True, eq=False)
class PartlyKnown:
    """The held-out rows at some `places`, predicted again with cells hidden: their `answers` by level."""

    places: Ints
    answers: Mapping[str, Floats]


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

    def changed(self, **fields: Any) -> Self:
        return type(self)(**vars(self) | fields)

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


class Predicted(Scored):
    """Rows whose target was predicted. Each has its `truth`, and a row of `answers`."""

    truth: Any
    partly_known: PartlyKnown | None

    if TYPE_CHECKING:

        @property
        def answers(self) -> Floats: ...

    def with_answers(self, answers: Floats, costs: Floats | None = None) -> Self:
        """The same rows, as something else answers them."""
        raise NotImplementedError

    def by_level(self, costs: Floats | None = None) -> dict[str, Self]:
        """The rows that were tried with cells hidden, at each level."""
        if self.partly_known is None:
            return {}
        tried = self.take(self.partly_known.places)
        return {level: tried.with_answers(own, costs) for level, own in self.partly_known.answers.items()}


@dataclass(frozen=True, eq=False)
class HeldOut(Predicted):
    """A classifier's predictions. Classes are positions in `model.labels`."""

    rows: Ints
    truth: Ints
    posteriors: Floats
    choices: Ints
    folds: Ints
    weights: Floats | None = None
    groups: Ints | None = None
    partly_known: PartlyKnown | None = None

    @property
    def answers(self) -> Floats:
        return self.posteriors

    def with_answers(self, answers: Floats, costs: Floats | None = None) -> Self:
        return replace(self, posteriors=answers, choices=decide(answers, costs))


@dataclass(frozen=True, eq=False)
class HeldOutNumbers(Predicted):
    """A numeric target's predictions. `answers[row]` is the mean, and then the quantiles at `LEVELS`.

    They are numbers and not bins, since each fit has bins of its own.
    """

    rows: Ints
    truth: Floats
    answers: Floats
    folds: Ints
    weights: Floats | None = None
    groups: Ints | None = None
    partly_known: PartlyKnown | None = None

    @property
    def means(self) -> Floats:
        return self.answers[:, 0]

    @property
    def quantiles(self) -> Floats:
        return self.answers[:, 1:]

    def with_answers(self, answers: Floats, costs: Floats | None = None) -> Self:
        return replace(self, answers=answers)


@dataclass(frozen=True)
class Scores:
    """Finite metrics by name, each with `<name>_std` over the folds; `per_class` is keyed by class."""

    metrics: Mapping[str, float] = field(default_factory=dict)
    per_class: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
