"""What a learner is given: some rows of a coded table, and what is asked of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from bnserve.core.column import CodedColumn, CodedTable
from bnserve.core.kernels import Floats, Ints
from bnserve.core.model import Model
from bnserve.core.network import Variable
from bnserve.data.schema.date_bins import with_date_names
from bnserve.errors import BnserveError, quote, suggest
from bnserve.evaluation.folds import DEFAULT_FOLDS, Folds, plan_folds
from bnserve.evaluation.kinds import CLASS, NUMBER, TargetKind
from bnserve.evaluation.rows import Rows
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.binning import Binning, discretize
from bnserve.learning.discretize.target_bins import Distribution, in_bins
from bnserve.learning.refit import with_earlier_values
from bnserve.learning.results import Fitted
from bnserve.learning.rows.dependence import design_effect
from bnserve.learning.rows.experiments import Experiments
from bnserve.learning.spec import TrainingSpec

# Rows that are close in time depend on each other, so inner splits keep each of so many stretches whole.
_STRETCHES_OF_TIME = 40
_LEAST_DECAY = 1e-12
# A smaller one changes little, and whole counts are quicker.
_LEAST_DESIGN_EFFECT = 1.2


@dataclass(frozen=True, eq=False)
class TrainingProblem:
    """`training` are the rows to learn from. `base` is a network to refit, in whose states the table is.

    To a learner, a numeric target is a class whose states are bins, which are cut on the training rows. It
    may give the target other cuts of its own, from the `distribution`.
    """

    table: CodedTable
    spec: TrainingSpec
    training: Rows
    base: Model | None = None
    experiments: Experiments | None = None
    _binned: dict[Binning, StateTable] = field(default_factory=dict, init=False)

    @cached_property
    def columns(self) -> Sequence[CodedColumn]:
        """The columns that become variables. `table.coded` has them too, with a numeric target unbinned."""
        columns = list(self.table.coded)
        if self.numbers is not None and self.target is not None and self.base is None:
            cuts = self.distribution.cuts()
            columns[self.target] = in_bins(columns[self.target].column, self.numbers, cuts)
        return columns

    @cached_property
    def target(self) -> int | None:
        names = [coded.column.name for coded in self.table.coded]
        if self.spec.target is not None and self.spec.target not in names:
            raise BnserveError(
                f"The target {quote(self.spec.target)} is not a column. {suggest(self.spec.target, names)}"
            )
        return None if self.spec.target is None else names.index(self.spec.target)

    @property
    def numbers(self) -> Floats | None:
        """A numeric target's exact value in each row of the table; None for any other target."""
        return None if self.spec.target is None else self.table.numbers.get(self.spec.target)

    @property
    def kind(self) -> TargetKind[Any]:
        return CLASS if self.numbers is None else NUMBER

    @cached_property
    def distribution(self) -> Distribution:
        """Of a numeric target, in the training rows."""
        assert self.target is not None
        return Distribution.of(self.table.coded[self.target].column, self.truth_of(self.rows), self.weights)

    def truth_of(self, rows: Ints) -> Any:
        """The rows' classes, or their numbers."""
        return self.classes_of(rows) if self.numbers is None else self.numbers[rows]

    @property
    def classes(self) -> tuple[str, ...]:
        return () if self.target is None else self.columns[self.target].states

    def classes_of(self, rows: Ints) -> Ints:
        if self.target is None:
            return np.zeros(len(rows), np.int64)
        return self.columns[self.target].codes[rows].astype(np.int64)

    @property
    def rows(self) -> Ints:
        """The positions in the table of the rows that `states` gives."""
        return self.training.positions

    @cached_property
    def weights(self) -> Floats | None:
        """What each row counts for: its weight, less what its group shares and what it has lost with age."""
        weights, times = self.training.weights, self.training.times
        if self.spec.evaluation.group is not None and self.training.groups is not None:
            features = [each.codes for node, each in enumerate(self.table.coded) if node != self.target]
            labels = None if self.target is None else self.table.coded[self.target].codes
            own = np.ones(len(self.rows)) if weights is None else weights
            effect = design_effect(features, labels, self.rows, self.training.groups, own)
            weights = own / effect if effect > _LEAST_DESIGN_EFFECT else weights
        if times is None or self.spec.half_life is None:
            return weights
        decay: Floats = np.maximum(0.5 ** ((times.max() - times) / self.spec.half_life), _LEAST_DECAY)
        return decay if weights is None else weights * decay

    @property
    def wants_held_out(self) -> bool:
        """Whether every fold is to be predicted: for the metrics, or to set a threshold."""
        return self.spec.evaluation.cross_validates or self.spec.sensitivity is not None

    def set_nodes(self, variables: Sequence[Variable], rows: Ints) -> Ints | None:
        """As `Experiments.set_nodes`, if the table has experiments."""
        return None if self.experiments is None else self.experiments.set_nodes(variables, rows)

    def on_rows(self, rows: Rows) -> "TrainingProblem":
        return replace(self, training=rows)

    def folds(self, rng: np.random.Generator) -> Folds | None:
        asked = self.spec.evaluation
        strata = self.kind.strata(self.truth_of(self.rows), asked.folds or DEFAULT_FOLDS)
        return plan_folds(asked, self.training, strata, rng)

    def states(self, control: Control, own_bins: bool = False) -> StateTable:
        """The rows as states, binned once for all the learners that bin alike.

        A learner that chooses its `own_bins` gets numbers on a fine grid, unless the user fixed their bins.
        """
        method = self.spec.discretizer
        binning = Binning(
            "grid" if own_bins and method == "mdl" else method, self.spec.bins, self.spec.gaps == "learn"
        )
        if binning not in self._binned:
            rows = None if len(self.rows) == self.table.rows else self.rows  # All rows need not be copied.
            data = discretize(self.columns, self.target, rows, binning, control, self.weights)
            data = replace(data, set_nodes=self.set_nodes(data.variables, self.rows))
            self._binned[binning] = replace(data, groups=self._groups, tallied=self.training.tallied)
        return self._binned[binning]

    def states_at_hand(self, control: Control) -> StateTable:
        """On whichever bins a learner has used."""
        return next(iter(self._binned.values()), None) or self.states(control)

    def model_of(self, fitted: Fitted) -> Model:
        model = Model(
            fitted.variables,
            fitted.members,
            target=self.spec.target,
            labels=() if self.target is None else self.columns[self.target].labels,
            columns=self.table.columns,
            shares=fitted.shares,
            pooling=fitted.pooling,
            learner=fitted.learner,
            details=fitted.report.details,
            experiments=self._set_names(fitted.variables),
        )
        return with_date_names(model if self.numbers is None else self._as_number(model))

    def _as_number(self, model: Model) -> Model:
        """The target has the bins that the learner gave it."""
        target = model.target_variable
        assert target.cuts is not None
        values = {target.name: self.distribution.bin_values(target.cuts)}
        model = replace(model, labels=target.states, numeric_target=True, bin_values=values)
        return model if self.base is None else with_earlier_values(model, self.base, self.distribution)

    def _set_names(self, variables: Sequence[Variable]) -> tuple[str, ...]:
        """The variables that were set in these rows, or in those that the base was learnt from."""
        nodes = self.set_nodes(variables, self.rows)
        names = set() if nodes is None else {variables[node].name for node in np.unique(nodes[nodes >= 0])}
        return tuple(sorted(names.union(() if self.base is None else self.base.experiments)))

    @cached_property
    def _groups(self) -> Ints | None:
        """What inner splits and left-out scores keep whole: the groups, or else stretches of equal weight."""
        groups, times = self.training.groups, self.training.times
        if groups is not None or times is None:
            return None if groups is None or groups.min() == groups.max() else groups
        order = np.lexsort((np.random.default_rng(0).permutation(len(times)), times))
        weights = np.ones(len(times)) if self.weights is None else self.weights[order]
        stretches = np.empty(len(times), np.int64)
        stretches[order] = (weights.cumsum() - weights) / weights.sum() * _STRETCHES_OF_TIME
        return stretches
