"""`auto`: compare learners on shared folds, and leave the default only for a real gain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal

import numpy as np

from bnserve.core.kernels import Floats, Ints
from bnserve.core.options import option, parse, schema_of
from bnserve.errors import BnserveError, quote
from bnserve.evaluation.comparison import choose, row_losses, still_hopeful
from bnserve.evaluation.folds import Folds, cross_fitting_parts
from bnserve.evaluation.metrics import score
from bnserve.evaluation.results import HeldOut, PartlyKnown, Scores
from bnserve.inference.classify.decisions import decide
from bnserve.learning.control import Control
from bnserve.learning.learner import Entrant, Learner, find_learner
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.problem import TrainingProblem
from bnserve.learning.results import Candidate, Fitted, Validation
from bnserve.learning.trials import TOO_FEW_ROWS, VALIDATION_SHARE, Trial, run_trials, validation_part

# The strongest first: it is the default, and it gets the time if there is little.
CANDIDATES = ("ensemble", "kdb", "tan", "aode", "naive_bayes", "selective_naive_bayes", "markov_blanket")
MOST_TRAINING_ROWS = 200_000
_COMPARED = ("accuracy", "balanced_accuracy", "auc", "log_loss", "brier_score")


@dataclass(frozen=True)
class AutoOptions(TableOptions):
    metric: Literal["log_loss", "brier_score", "accuracy", "balanced_accuracy"] = option(
        "log_loss", "What the candidates are compared by."
    )
    hidden_share: float = option(
        0.25, "The share of that metric which is taken on rows with cells hidden.", at_least=0, at_most=1
    )
    single_network: bool = option(False, "Admit only models that are one readable graph.")
    candidates: tuple[str, ...] | None = option(
        None, "The learners to compare. The first is kept unless another is really better."
    )


def learn(
    learners: Mapping[str, Learner], problem: TrainingProblem, options: AutoOptions, control: Control
) -> Fitted:
    entrants, comparing = entrants_of(options, learners), validation_part(control)
    winner, validation = entrants[0], TOO_FEW_ROWS
    if (folds := problem.folds(comparing.rng())) is not None:
        winner, validation = _race(problem, folds, entrants, options, comparing)
    return replace(winner.fit(problem, control.part(VALIDATION_SHARE, 1)), validation=validation)


def entrants_of(options: AutoOptions, learners: Mapping[str, Learner]) -> list[Entrant]:
    names = options.candidates or CANDIDATES
    entrants = []
    for learner in [find_learner(name, learners) for name in dict.fromkeys(names)]:
        if learner.name in ("auto", "expert"):
            raise BnserveError(
                f"{quote(learner.name)} cannot be a candidate: it cannot run without your options."
            )
        shared = {"smoothing": options.smoothing} if "smoothing" in schema_of(learner.options).fields else {}
        if learner.single_network or not options.single_network:
            entrants.append(Entrant(learner, parse(learner.options, shared)))
    if not entrants:
        raise BnserveError("None of the candidates is a single network.")
    return entrants


def _race(
    problem: TrainingProblem, folds: Folds, entrants: list[Entrant], options: AutoOptions, control: Control
) -> tuple[Entrant, Validation]:
    """Race the candidates fold by fold. The last one left runs on only if every fold is to be scored.

    The held-out predictions are not the winner's own: each part comes from the choice of the other parts.
    """
    trials = [Trial(entrant) for entrant in entrants]
    running, fold = trials, 0
    while fold < folds.count and (fold == 0 or len(running) > 1):
        part = control.part(1 - 0.5**fold, 1 - 0.5 ** (fold + 1))
        run_trials(problem, folds, [fold], running, part, MOST_TRAINING_ROWS)
        running, fold = _working(running), fold + 1
        if fold < folds.count:
            predictions = _on_shared_folds(problem, running)
            losses = row_losses(predictions, options.metric, options.hidden_share)
            hopeful = still_hopeful(losses, _sizes(running), fold / folds.count, predictions[0])
            running = list(compress(running, hopeful))
    if problem.wants_held_out:
        part = control.part(1 - 0.5**fold, 1)
        run_trials(problem, folds, range(fold, folds.count), running, part, MOST_TRAINING_ROWS)

    finalists = _working(running)
    predictions = _on_shared_folds(problem, finalists)
    losses = row_losses(predictions, options.metric, options.hidden_share)
    sizes = _sizes(finalists)
    winner = finalists[choose(losses, sizes, predictions[0])]

    chosen = np.empty(len(predictions[0].rows), np.int64)
    for rows in cross_fitting_parts(predictions[0]):
        chosen[rows] = choose(losses[:, ~rows], sizes, predictions[0].take(~rows))
    board = _ranked(
        [_line(problem, each, winner, each in finalists, options.metric) for each in trials], options.metric
    )
    return winner.entrant, Validation(folds, _spliced(predictions, chosen), None, board)


def _sizes(trials: Sequence[Trial]) -> list[float]:
    """What decides a tie. The ensemble wins one, as no rival also models the features well."""
    return [0 if each.entrant.learner.name == "ensemble" else each.size["parameters"] for each in trials]


def _spliced(predictions: Sequence[HeldOut], chosen: Ints) -> HeldOut:
    """Each row as the candidate that is `chosen` for it predicts it."""

    def pick(posteriors: Sequence[Floats], candidates: Ints) -> Floats:
        return np.asarray(np.array(posteriors)[candidates, np.arange(len(candidates))])

    posteriors = pick([each.posteriors for each in predictions], chosen)
    tried, partly_known = [each.partly_known for each in predictions if each.partly_known], None
    if len(tried) == len(predictions):
        places, levels = tried[0].places, tried[0].posteriors
        by_level = {
            level: pick([each.posteriors[level] for each in tried], chosen[places]) for level in levels
        }
        partly_known = PartlyKnown(places, by_level)
    choices = decide(posteriors, None)
    return replace(predictions[0], posteriors=posteriors, choices=choices, partly_known=partly_known)


def _working(trials: Sequence[Trial]) -> list[Trial]:
    working = [trial for trial in trials if trial.results and not trial.failure]
    if not working:
        raise next(trial.failure for trial in trials if trial.failure)
    return working


def _on_shared_folds(problem: TrainingProblem, trials: Sequence[Trial]) -> list[HeldOut]:
    """Time may run out within a fold, so that some trials lack it."""
    shared = sorted(set.intersection(*(set(trial.results) for trial in trials)))
    return [trial.held_out(problem, shared) for trial in trials]


def _line(problem: TrainingProblem, trial: Trial, winner: Trial, finalist: bool, metric: str) -> Candidate:
    learner, options = trial.entrant.learner, trial.entrant.plain_options
    if trial.failure:
        return Candidate(learner.name, options, "failed", Scores(), str(trial.failure) or repr(trial.failure))
    if not trial.results:
        return Candidate(learner.name, options, "skipped", Scores(), "There was no time left for it.")
    scores = score(trial.held_out(problem), problem.classes)
    differences = _differences(problem, trial, winner)
    scores = replace(scores, metrics={**scores.metrics, **trial.size, **differences})
    if not finalist:
        return Candidate(learner.name, options, "dropped", scores, _standing(problem, trial, winner, metric))
    return Candidate(learner.name, options, "chosen" if trial is winner else "finished", scores)


def _differences(problem: TrainingProblem, trial: Trial, winner: Trial) -> dict[str, float]:
    """Its metrics less the winner's, on the folds that both ran. Metrics on other folds do not compare."""
    own, rival = (score(each, problem.classes).metrics for each in _on_shared_folds(problem, [trial, winner]))
    differences = {f"{name}_difference": own[name] - rival[name] for name in _COMPARED if name in own}
    return {**differences, "folds": len(trial.results)}


def _standing(problem: TrainingProblem, dropped: Trial, winner: Trial, metric: str) -> str:
    """Its metrics cover fewer folds than the winner's, so this compares the two on the same ones."""
    both = _on_shared_folds(problem, [dropped, winner])
    own, rival = np.average(row_losses(both, metric), axis=1, weights=both[0].weights)
    ran = "the first fold" if len(dropped.results) == 1 else f"the first {len(dropped.results)} folds"
    way = "worse" if own >= rival else "better"
    return f"On {ran}, its {metric} was {abs(own - rival):.3f} {way} than {winner.entrant.learner.name}'s."


def _ranked(board: list[Candidate], metric: str) -> tuple[Candidate, ...]:
    statuses = ("chosen", "finished", "dropped", "skipped", "failed")
    sign = -1 if metric.endswith("accuracy") else 1

    def rank(line: Candidate) -> tuple[int, float]:
        return statuses.index(line.status), sign * line.scores.metrics.get(f"{metric}_difference", 0)

    return tuple(sorted(board, key=rank))
