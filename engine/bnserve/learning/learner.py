"""What a learner is: one function from a problem, options and a control to a fitted model."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bnserve.core.options import schema_of
from bnserve.errors import BnserveError, quote, suggest
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.parameters.counted import fit_counted
from bnserve.learning.problem import TrainingProblem
from bnserve.learning.results import Fitted
from bnserve.learning.structure import Structure

Learn = Callable[[TrainingProblem, Any, Control], Fitted]


@dataclass(frozen=True)
class Learner:
    """`learn` takes an instance of the dataclass `options`.

    One that `validates` holds rows out itself, and gives their predictions with its model.
    `check(options, column names, target)` refuses bad options before any row is read. The columns that
    `needed_columns(options)` names are kept even if they look like ids or hold one value. Folds are
    fitted with `for_trials(options)`, which may leave out work that changes no prediction.
    """

    name: str
    summary: str
    options: type
    learn: Learn
    needs_target: bool = True
    single_network: bool = True
    validates: bool = False
    check: Callable[[Any, Sequence[str], str | None], object] = lambda options, columns, target: None
    needed_columns: Callable[[Any], Sequence[str]] = lambda options: ()
    for_trials: Callable[[Any], Any] = lambda options: options


@dataclass(frozen=True)
class Entrant:
    """A learner with its options."""

    learner: Learner
    options: Any

    @property
    def plain_options(self) -> dict[str, Any]:
        return dict(schema_of(self.learner.options).dump(self.options))

    def fit(self, problem: TrainingProblem, control: Control) -> Fitted:
        """The fit bears this learner's name, unless it handed the work to another."""
        start = time.perf_counter()
        fitted = self.learner.learn(problem, self.options, control)
        if fitted.learner:
            return fitted
        seconds = time.perf_counter() - start
        return replace(fitted, learner=self.learner.name, options=self.plain_options, seconds=seconds)


def from_search(
    search: Callable[[StateTable, Any, Control], Structure],
    fit_tables: Callable[[Structure, Any, Control], Fitted] = fit_counted,
    own_bins: bool = False,
) -> Learn:
    """The usual learner: bin the columns, search for each node's parents, and fit the tables."""

    def learn(problem: TrainingProblem, options: Any, control: Control) -> Fitted:
        data = problem.states(control.step(0.0, 0.1, "discretize"), own_bins)
        structure = search(data, options, control.step(0.1, 0.6, "structure"))
        return fit_tables(structure, options, control.step(0.6, 1.0, "tables"))

    return learn


def find_learner(name: str, learners: Mapping[str, Learner]) -> Learner:
    if name not in learners:
        raise BnserveError(f"Unknown learner {quote(name)}. {suggest(name, learners)}")
    return learners[name]
