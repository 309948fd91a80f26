"""Says what a model gives up by taking gaps as unknown, where they tell the classes apart."""

from dataclasses import replace

from bnserve.core.notices import Notice
from bnserve.errors import quote_all
from bnserve.evaluation.comparison import mean_and_error, row_losses
from bnserve.evaluation.results import Predicted
from bnserve.learning.control import Control
from bnserve.learning.learner import Entrant
from bnserve.learning.problem import TrainingProblem
from bnserve.learning.results import Validation
from bnserve.learning.trials import Trial, run_trials

_MOST_TRAINING_ROWS = 5_000
# In standard errors of the paired difference.
_SURELY = 2


def telling_gap_notices(
    problem: TrainingProblem, entrant: Entrant, validation: Validation, control: Control
) -> list[Notice]:
    """`entrant` is the learner that made the model. A run that holds no rows out is spared the trial."""
    if problem.spec.gaps == "learn" or problem.target is None or problem.base is not None:
        return []
    columns = problem.states_at_hand(control).telling_gaps
    if not columns:
        return []
    gain = "Train with an evaluation to see what learning from the gaps would gain. "
    was_raced = len(validation.leaderboard) > 1
    if validation.held_out is not None or was_raced or problem.spec.evaluation.folds != 0:
        # `auto`'s predictions are the winner's own only if no rival was left at the end.
        has_rivals = any(line.status == "finished" for line in validation.leaderboard)
        gain = _gain_in_words(problem, entrant, None if has_rivals else validation.held_out, control)
    message = (
        f"Whether {quote_all(columns)} {'is' if len(columns) == 1 else 'are'} empty tells about the "
        f"{problem.kind.noun}, but an empty cell is taken as unknown. {gain}"
        'Set gaps to "learn" only if cells will be empty for the same reasons when you predict: a result '
        "that is still pending would read as a test that was not needed."
    )
    return [Notice("telling_gaps", message, columns[0])]


def _gain_in_words(
    problem: TrainingProblem, entrant: Entrant, held_out: Predicted | None, control: Control
) -> str:
    """Both ways are tried on the first fold, if there is time. `held_out` has one of them already."""
    folds = problem.folds(control.rng())
    if folds is None or control.out_of_time():
        return ""

    def first_fold(asked: TrainingProblem) -> Predicted | None:
        trial = Trial(entrant)
        run_trials(asked, folds, [0], [trial], control, _MOST_TRAINING_ROWS, hides_cells=False)
        return trial.held_out(asked) if trial.results else None

    learnt = first_fold(replace(problem, spec=replace(problem.spec, gaps="learn")))
    if held_out is not None and len(folds.split(0)[0]) <= _MOST_TRAINING_ROWS:
        unknown: Predicted | None = held_out.take(held_out.folds == 0)
    else:
        unknown = first_fold(problem)
    if learnt is None or unknown is None or len(unknown.rows) < 2:
        return ""
    metric = problem.kind.criteria[0]
    before, after = (row_losses([each], metric)[0] for each in (unknown, learnt))
    loss, _ = mean_and_error(before, learnt.weights, learnt.groups)
    gain, error = mean_and_error(before - after, learnt.weights, learnt.groups)
    change = f"the {metric.replace('_', ' ')} from {loss:.4g} to {loss - gain:.4g}"
    verdict = "" if gain > _SURELY * error else ", which is no clear gain"
    return f"On {len(learnt.rows):,} held-out rows, learning from the gaps takes {change}{verdict}. "
