"""Learners tried on shared folds: each is fitted on the other rows, and predicts those of the fold."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np

from bnserve.core.kernels import Floats, Ints, starts_of
from bnserve.core.notices import Notice
from bnserve.errors import Cancelled
from bnserve.evaluation.folds import Folds
from bnserve.evaluation.hiding import Hiding, rows_to_try
from bnserve.evaluation.likelihood import floored, row_log_likelihoods
from bnserve.evaluation.results import Likelihoods, PartlyKnown, Predicted
from bnserve.evaluation.rows import Rows
from bnserve.inference.mixture import Mixture
from bnserve.inference.prediction import Predictor
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import some_rows
from bnserve.learning.discretize.binning import evidence_codes
from bnserve.learning.learner import Entrant
from bnserve.learning.problem import TrainingProblem
from bnserve.learning.results import Validation

# Of a run's progress, and of its `max_seconds`. The final fit has the rest.
VALIDATION_SHARE = 0.75
_VALIDATION_TIME_SHARE = 0.6
TOO_FEW_ROWS = Validation(
    warnings=(Notice("too_few_rows", "The table has too few distinct rows to hold any out."),)
)


@dataclass(frozen=True, eq=False)
class FoldResult:
    """`values` are the held-out rows' answers or, without a target, their log-likelihoods."""

    rows: Rows
    values: Floats
    size: dict[str, float]
    partly_known: PartlyKnown | None = None


@dataclass(eq=False)
class Trial:
    """What one entrant has shown so far, by fold."""

    entrant: Entrant
    results: dict[int, FoldResult] = field(default_factory=dict)
    failure: Exception | None = None

    def joined(self, folds: Sequence[int]) -> tuple[Rows, Floats, Ints]:
        """The rows of some folds, their values, and each row's fold."""
        results = [self.results[fold] for fold in folds]
        numbers = np.repeat(folds, [len(result.rows) for result in results])
        values = np.concatenate([result.values for result in results])
        return Rows.joined([result.rows for result in results]), values, numbers

    def held_out(self, problem: TrainingProblem, folds: Sequence[int] | None = None) -> Predicted:
        folds = sorted(self.results) if folds is None else folds
        rows, answers, numbers = self.joined(folds)
        tried = _joined([self.results[fold] for fold in folds])
        held_out: Predicted = problem.kind.held_out(
            rows, problem.truth_of(rows.positions), answers, numbers, tried
        )
        return held_out

    @property
    def size(self) -> dict[str, float]:
        sizes = [result.size for result in self.results.values()]
        return {name: float(np.mean([size[name] for size in sizes])) for name in sizes[0]}


def validation_part(control: Control) -> Control:
    return control.step(0, VALIDATION_SHARE, "evaluate").with_time_share(_VALIDATION_TIME_SHARE)


def cross_validate(problem: TrainingProblem, entrant: Entrant, control: Control) -> Validation:
    folds = problem.folds(control.rng())
    if folds is None:
        return TOO_FEW_ROWS
    trial = Trial(entrant)
    run_trials(problem, folds, range(folds.count), [trial], control)
    if trial.failure:
        raise trial.failure
    if problem.target is not None:
        return Validation(folds, trial.held_out(problem))
    rows, logs, numbers = trial.joined(sorted(trial.results))
    scored = Likelihoods(rows.positions, floored(logs)[0], numbers, rows.weights, rows.cases)
    return Validation(folds, likelihoods=scored)


def run_trials(
    problem: TrainingProblem,
    folds: Folds,
    numbers: Sequence[int],
    trials: Sequence[Trial],
    control: Control,
    most_rows: int | None = None,
    hides_cells: bool = True,
) -> None:
    """Try each entrant on these folds while there is time. The first always gets the first fold."""
    side_by_side = max(min(control.threads, len(numbers)), 1)
    inner = replace(control, threads=control.threads // side_by_side)
    features = [each.column.name for each in problem.columns if each.column.name != problem.spec.target]
    most_tried = ceil(rows_to_try(len(features)) / folds.count) if hides_cells else 0

    def run_fold(place: int) -> None:
        training, testing = folds.split(numbers[place])
        if most_rows is not None and len(training) > most_rows:
            training = training.take(some_rows(len(training), most_rows, control.rng(numbers[place])))
        fold, rng = problem.on_rows(training), control.rng(numbers[place], 1)
        places = some_rows(len(testing), most_tried, rng)
        hiding = Hiding.draw(features, len(places), rng)
        for turn, trial in enumerate(trials):
            if trial.failure or ((numbers[place] or turn) and control.out_of_time()):
                continue
            done, total = place * len(trials) + turn, len(numbers) * len(trials)
            waves = ceil((len(numbers) - place) / side_by_side)
            part = inner.part(done / total, (done + 1) / total).with_time_share(
                1 / waves / min(len(trials), 2)
            )
            try:
                trial.results[numbers[place]] = _try(fold, trial.entrant, testing, places, hiding, part)
            except Cancelled:
                raise
            except Exception as error:
                trial.failure = error

    control.map(run_fold, range(len(numbers)))


def _try(
    problem: TrainingProblem, entrant: Entrant, testing: Rows, places: Ints, hiding: Hiding, control: Control
) -> FoldResult:
    """Fit, and predict the `testing` rows; and those at some `places` again, with cells hidden."""
    fitted = replace(entrant, options=entrant.learner.for_trials(entrant.options)).fit(problem, control)
    model = problem.model_of(fitted)
    size = {"fit_seconds": fitted.seconds} | model.size
    if model.target is None:
        codes = evidence_codes(problem.columns, model.variables, testing.positions)
        set_nodes = problem.set_nodes(model.variables, testing.positions)
        return FoldResult(testing, row_log_likelihoods(Mixture(model), codes, set_nodes), size)
    predictor = Predictor(model)
    codes = evidence_codes(problem.columns, predictor.scorer.variables, testing.positions)
    answers = problem.kind.answers(predictor, codes)
    by_level = hiding.answers(predictor, codes[:, places])
    return FoldResult(testing, answers, size, PartlyKnown(places, by_level) if by_level else None)


def _joined(results: Sequence[FoldResult]) -> PartlyKnown | None:
    parts = [result.partly_known for result in results if result.partly_known is not None]
    if len(parts) < len(results):
        return None
    starts = starts_of(len(result.rows) for result in results)
    return PartlyKnown(
        np.concatenate([start + part.places for start, part in zip(starts[:-1], parts, strict=True)]),
        {level: np.concatenate([part.answers[level] for part in parts]) for level in parts[0].answers},
    )
