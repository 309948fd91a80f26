"""Learners tried on shared folds."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bnserve.core.kernels import Floats, Ints
from bnserve.errors import Cancelled
from bnserve.evaluation.folds import Folds
from bnserve.evaluation.likelihood import row_log_likelihoods
from bnserve.inference.classify.decisions import decide
from bnserve.inference.mixture import Mixture
from bnserve.inference.prediction import Predictor
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import some_rows
from bnserve.learning.discretize.binning import evidence_codes
from bnserve.learning.problem import Entrant, Fitter, TrainingProblem
from bnserve.learning.results import HeldOut


@dataclass(frozen=True, eq=False)
class FoldResult:
    """`values` are the held-out rows' class posteriors or, without a target, their log-likelihoods."""

    rows: Ints
    values: Floats
    size: dict[str, float]


@dataclass(eq=False)
class Trial:
    """What one entrant has shown so far, by fold."""

    entrant: Entrant
    results: dict[int, FoldResult] = field(default_factory=dict)
    failure: Exception | None = None

    def held_out(self, problem: TrainingProblem, folds: Sequence[int] | None = None) -> HeldOut:
        folds = sorted(self.results) if folds is None else folds
        rows = np.concatenate([self.results[fold].rows for fold in folds])
        posteriors = np.concatenate([self.results[fold].values for fold in folds])
        numbers = np.repeat(folds, [len(self.results[fold].rows) for fold in folds])
        return HeldOut(rows, problem.classes_of(rows), posteriors, decide(posteriors, None), numbers)

    @property
    def size(self) -> dict[str, float]:
        sizes = [result.size for result in self.results.values()]
        return {name: float(np.mean([size[name] for size in sizes])) for name in sizes[0]}


def run_trials(
    problem: TrainingProblem,
    folds: Folds,
    numbers: Sequence[int],
    trials: Sequence[Trial],
    control: Control,
    most_rows: int | None = None,
) -> None:
    """Try each entrant on these folds while there is time. The first always gets the first fold."""
    side_by_side = max(min(control.threads, len(numbers)), 1)
    inner = replace(control, threads=control.threads // side_by_side)

    def run_fold(place: int) -> None:
        training, testing = folds.split(numbers[place])
        training = training[some_rows(len(training), most_rows or len(training), control.rng(numbers[place]))]
        fitter = Fitter(problem, training)
        for turn, trial in enumerate(trials):
            if trial.failure or ((numbers[place] or turn) and control.out_of_time()):
                continue
            done, total = place * len(trials) + turn, len(numbers) * len(trials)
            waves = -(-(len(numbers) - place) // side_by_side)
            part = inner.part(done / total, (done + 1) / total).with_time_share(
                1 / waves / min(len(trials), 2)
            )
            try:
                trial.results[numbers[place]] = _try(problem, fitter, trial.entrant, testing, part)
            except Cancelled:
                raise
            except Exception as error:
                trial.failure = error

    control.map(run_fold, range(len(numbers)))


def _try(
    problem: TrainingProblem, fitter: Fitter, entrant: Entrant, testing: Ints, control: Control
) -> FoldResult:
    start = time.perf_counter()
    model, _ = fitter.fit(entrant, control)
    size = {"fit_seconds": time.perf_counter() - start} | model.size
    if model.target is None:
        codes = evidence_codes(problem.columns, model.variables, testing)
        return FoldResult(testing, row_log_likelihoods(Mixture(model), codes), size)
    predictor = Predictor(model)
    posteriors, _ = predictor.posteriors(evidence_codes(problem.columns, predictor.scorer.variables, testing))
    return FoldResult(testing, posteriors, size)
