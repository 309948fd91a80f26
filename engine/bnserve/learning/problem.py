"""One fit of one learner on some rows: discretize, then structure, then tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bnserve.core.column import CodedColumn, CodedTable
from bnserve.core.kernels import Ints
from bnserve.core.model import Model
from bnserve.data.schema.date_bins import with_date_names
from bnserve.errors import BnserveError, quote, suggest
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.discretize.binning import Binning, discretize, evidence_codes
from bnserve.learning.learners.refit import only_network
from bnserve.learning.learners.table import Learner
from bnserve.learning.parameters.counted import Fitted
from bnserve.learning.parameters.incomplete import refit
from bnserve.learning.results import Report
from bnserve.learning.spec import TrainingSpec


@dataclass(frozen=True)
class Entrant:
    """A learner with its options."""

    learner: Learner
    options: Any


@dataclass(frozen=True, eq=False)
class TrainingProblem:
    """A table and what is asked of it. `base` is a network to refit, in whose states the table is."""

    table: CodedTable
    spec: TrainingSpec
    base: Model | None = None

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


class Fitter:
    """Fits learners on the same rows, which are binned once for all that bin alike."""

    def __init__(self, problem: TrainingProblem, rows: Ints | None) -> None:
        self._problem, self._rows = problem, rows
        self._binned: dict[Binning, StateTable] = {}

    def states(self, learner: Learner, control: Control) -> StateTable:
        problem, spec = self._problem, self._problem.spec
        own_bins = learner.chooses_bins and spec.discretizer == "mdl"
        binning = Binning("grid" if own_bins else spec.discretizer, spec.bins)
        if binning not in self._binned:
            self._binned[binning] = discretize(problem.columns, problem.target, self._rows, binning, control)
        return self._binned[binning]

    def fit(self, entrant: Entrant, control: Control) -> tuple[Model, Report]:
        problem, learner = self._problem, entrant.learner
        fitted = (
            self._learn(entrant, control)
            if problem.base is None
            else self._refit(problem.base, entrant, control)
        )
        model = Model(
            fitted.variables,
            fitted.members,
            target=problem.spec.target,
            labels=() if problem.target is None else problem.columns[problem.target].labels,
            columns=problem.table.columns,
            shares=fitted.shares,
            pooling=fitted.pooling,
            learner=learner.name,
            details=fitted.report.details,
        )
        return with_date_names(model), fitted.report

    def _learn(self, entrant: Entrant, control: Control) -> Fitted:
        learner = entrant.learner
        if learner.structure is None:
            raise AssertionError("Only a learner with a structure stage can be fitted.")
        data = self.states(learner, control.step(0.0, 0.1, "discretize"))
        structure = learner.structure(data, entrant.options, control.step(0.1, 0.6, "structure"))
        return learner.parameters(structure, entrant.options, control.step(0.6, 1.0, "tables"))

    def _refit(self, base: Model, entrant: Entrant, control: Control) -> Fitted:
        network, options = only_network(base), entrant.options
        rows = np.arange(self._problem.table.rows) if self._rows is None else self._rows
        codes = evidence_codes(self._problem.columns, network.variables, rows)
        return refit(network, options.prior_weight, codes, options, control.step(0.0, 1.0, "tables"))
