"""What a learner is given: some rows of a coded table, and what is asked of them."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bnserve.core.column import CodedColumn, CodedTable
from bnserve.core.kernels import Ints
from bnserve.core.model import Model
from bnserve.data.schema.date_bins import with_date_names
from bnserve.errors import BnserveError, quote, suggest
from bnserve.evaluation.folds import Folds, plan_folds
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.binning import Binning, discretize
from bnserve.learning.results import Fitted
from bnserve.learning.spec import TrainingSpec


@dataclass(frozen=True, eq=False)
class TrainingProblem:
    """`base` is a network to refit, in whose states the table is.

    The rows to learn from are a fold's `training_rows`, or else all that have a class.
    """

    table: CodedTable
    spec: TrainingSpec
    base: Model | None = None
    training_rows: Ints | None = None
    _binned: dict[Binning, StateTable] = field(default_factory=dict, init=False)

    @cached_property
    def columns(self) -> list[CodedColumn]:
        """The columns that become variables."""
        return [coded for coded in self.table.coded if coded.column.name != self.spec.evaluation.group]

    @cached_property
    def target(self) -> int | None:
        names = [coded.column.name for coded in self.columns]
        if self.spec.target is not None and self.spec.target not in names:
            raise BnserveError(
                f"The target {quote(self.spec.target)} is not a column. {suggest(self.spec.target, names)}"
            )
        return None if self.spec.target is None else names.index(self.spec.target)

    @cached_property
    def labelled(self) -> Ints | None:
        """The rows that have a class; None if all do."""
        if self.target is None or self.columns[self.target].codes.min() >= 0:
            return None
        return np.flatnonzero(self.columns[self.target].codes >= 0)

    @property
    def classes(self) -> tuple[str, ...]:
        return () if self.target is None else self.columns[self.target].states

    def classes_of(self, rows: Ints) -> Ints:
        if self.target is None:
            return np.zeros(len(rows), np.int64)
        return self.columns[self.target].codes[rows].astype(np.int64)

    @property
    def rows(self) -> Ints:
        return np.arange(self.table.rows) if self._chosen_rows is None else self._chosen_rows

    @property
    def wants_held_out(self) -> bool:
        """Whether every fold is to be predicted: for the metrics, or to set a threshold."""
        return self.spec.evaluation.cross_validates or self.spec.sensitivity is not None

    def on_rows(self, rows: Ints) -> "TrainingProblem":
        return replace(self, training_rows=rows)

    def folds(self, rng: np.random.Generator) -> Folds | None:
        asked, rows = self.spec.evaluation, self.rows
        features = [each.codes for node, each in enumerate(self.columns) if node != self.target]
        groups = next((each.codes for each in self.table.coded if each.column.name == asked.group), None)
        return plan_folds(asked, rows, self.classes_of(rows), features, groups, rng)

    def states(self, control: Control, own_bins: bool = False) -> StateTable:
        """The rows as states, binned once for all the learners that bin alike.

        A learner that chooses its `own_bins` gets numbers on a fine grid, unless the user fixed their bins.
        """
        method = self.spec.discretizer
        binning = Binning(
            "grid" if own_bins and method == "mdl" else method, self.spec.bins, self.spec.gaps == "learn"
        )
        if binning not in self._binned:
            self._binned[binning] = discretize(self.columns, self.target, self._chosen_rows, binning, control)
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
        )
        return with_date_names(model)

    @property
    def _chosen_rows(self) -> Ints | None:
        """None stands for all the rows, which then need not be copied."""
        return self.labelled if self.training_rows is None else self.training_rows
