"""`auto`: compare learners on shared folds, and leave the default only for a real gain."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import compress
from typing import Literal

import numpy as np

from bnserve.core.kernels import Floats, Ints
from bnserve.core.options import option, parse, schema_of
from bnserve.errors import BnserveError, Cancelled, quote, quote_all
from bnserve.evaluation.comparison import choose, row_losses, still_hopeful
from bnserve.evaluation.folds import Folds, cross_fitting_parts
from bnserve.evaluation.kinds import NUMBER
from bnserve.evaluation.results import PartlyKnown, Predicted, Scores
from bnserve.learning.control import Control
from bnserve.learning.learner import Entrant, Learner, find_learner
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.problem import TrainingProblem
from bnserve.learning.results import Candidate, Fitted, Validation
from bnserve.learning.trials import TOO_FEW_ROWS, VALIDATION_SHARE, Trial, run_trials, validation_part

# The strongest first: it is the default, and it gets the time if there is little.
CANDIDATES = ("ensemble", "kdb", "tan", "aode", "naive_bayes", "selective_naive_bayes", "markov_blanket")
MOST_TRAINING_ROWS = 200_000
# The others see a number only through a few wide bins, so that racing them would seldom pay.
_CANDIDATES_FOR_A_NUMBER = ("ensemble",)
_ALONE = "A number has no other candidate, unless you name some. For its metrics, ask for an evaluation."
# Against the ensemble's understudy, which is a lesser model too, these rivals search without restarts.
_BRIEF_SEARCHES = {"markov_blanket": {"orderings": 1}, "selective_naive_bayes": {"restarts": 0}}
_UNDERSTATED = (
    "Scored with a quarter of its members and no correctors. For its own metrics, ask for an evaluation."
)

Metric = Literal["log_loss", "brier_score", "accuracy", "balanced_accuracy", "pinball_loss", "rmse", "mae"]


@dataclass(frozen=True)
class AutoOptions(TableOptions):
    metric: Metric | None = option(
        None, "What the candidates are compared by. By default log_loss, or pinball_loss for a number."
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
    metric, kind = options.metric or problem.kind.criteria[0], problem.kind
    if metric not in kind.criteria:
        raise BnserveError(
            f"The target {quote(problem.spec.target)} is a {kind.noun}, so the metric cannot be "
            f"{quote(metric)}. Choose from {quote_all(kind.criteria)}."
        )
    if kind is NUMBER and not (options.candidates or options.single_network):
        options = replace(options, candidates=_CANDIDATES_FOR_A_NUMBER)
        if not problem.wants_held_out:
            return _fit_alone(entrants_of(options, learners)[0], problem, control)
    entrants, first = entrants_of(options, learners), None
    judge = _Judge(problem, metric, options.hidden_share)
    if entrants[0].learner.name == "ensemble" and not problem.wants_held_out:
        # It is nearly always kept, so it is fitted first, and races only if a rival beats its understudy.
        first = _fit_unless_it_fails(entrants[0], problem, control.part(0, 0.6).with_time_share(0.6))
        heat = control.step(0.6, 0.7, "evaluate").with_time_share(0.5)
        if first is not None and (board := _unopposed(judge, entrants, first, heat)):
            return replace(first, validation=Validation(leaderboard=board))
        control = control.part(0.7, 1)
    winner, validation, comparing = entrants[0], TOO_FEW_ROWS, validation_part(control)
    if (folds := problem.folds(comparing.rng())) is not None:
        winner, validation = _race(judge, folds, entrants, comparing)
    if first is not None and winner is entrants[0]:
        return replace(first, validation=validation)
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


@dataclass(frozen=True)
class _Judge:
    problem: TrainingProblem
    metric: str
    hidden_share: float

    def losses(self, predictions: Sequence[Predicted]) -> Floats:
        losses = row_losses(predictions, self.metric, self.hidden_share)
        return losses / self.problem.kind.loss_unit(losses[0], predictions[0])

    def hopeful(self, trials: Sequence[Trial], done: float) -> list[Trial]:
        """Those that may yet be chosen, when this share of the folds is done."""
        predictions = _on_shared_folds(self.problem, trials)
        hopes = still_hopeful(self.losses(predictions), _sizes(trials), done, predictions[0])
        return list(compress(trials, hopes))

    def board(
        self, trials: Sequence[Trial], winner: Trial, finalists: Sequence[Trial]
    ) -> tuple[Candidate, ...]:
        @cache
        def scores_of(trial: Trial, folds: tuple[int, ...]) -> Scores:
            return self.problem.kind.score(trial.held_out(self.problem, folds), self.problem.classes)

        lines = [self._line(scores_of, each, winner, each in finalists) for each in trials]
        return _ranked(lines, self.metric)

    def _line(
        self,
        scores_of: Callable[[Trial, tuple[int, ...]], Scores],
        trial: Trial,
        winner: Trial,
        finalist: bool,
    ) -> Candidate:
        name, options = trial.entrant.learner.name, trial.entrant.plain_options
        if trial.failure:
            return Candidate(name, options, "failed", Scores(), str(trial.failure) or repr(trial.failure))
        if not trial.results:
            return Candidate(name, options, "skipped", Scores(), "There was no time left for it.")
        # Metrics on other folds do not compare, so the differences are on those that both ran.
        own, best = (scores_of(each, _shared_folds([trial, winner])).metrics for each in (trial, winner))
        compared = [metric for metric in self.problem.kind.compared if metric in own]
        differences = {f"{metric}_difference": own[metric] - best[metric] for metric in compared}
        scores = scores_of(trial, _shared_folds([trial]))
        metrics = {**scores.metrics, **trial.size, **differences, "folds": len(trial.results)}
        scores = replace(scores, metrics=metrics)
        if not finalist:
            return Candidate(
                name, options, "dropped", scores, _standing(trial, winner, self.metric, differences)
            )
        return Candidate(name, options, "chosen" if trial is winner else "finished", scores)


def _fit_alone(entrant: Entrant, problem: TrainingProblem, control: Control) -> Fitted:
    fitted = entrant.fit(problem, control)
    size = Scores({"fit_seconds": fitted.seconds} | problem.model_of(fitted).size)
    line = Candidate(fitted.learner, fitted.options, "chosen", size, _ALONE)
    return replace(fitted, validation=Validation(leaderboard=(line,)))


def _fit_unless_it_fails(entrant: Entrant, problem: TrainingProblem, control: Control) -> Fitted | None:
    """A failure is left to the race, which reports it and goes on with the others."""
    try:
        return entrant.fit(problem, control)
    except Cancelled:
        raise
    except Exception:
        return None


def _unopposed(
    judge: _Judge, entrants: list[Entrant], first: Fitted, control: Control
) -> tuple[Candidate, ...] | None:
    """The leaderboard, if no rival has any hope against the understudy of the `first` entrant's fit."""
    if (understudy := first.understudy) is None:
        return None
    stand_in = replace(entrants[0].learner, learn=lambda *_: understudy.fitted)
    leader = Trial(replace(entrants[0], learner=stand_in))
    trials = [leader]
    for rival in entrants[1:]:
        brief = replace(rival.options, **_BRIEF_SEARCHES.get(rival.learner.name, {}))
        trials.append(Trial(replace(rival, options=brief)))
    run_trials(judge.problem, understudy.folds, [0], trials, control, MOST_TRAINING_ROWS)
    if leader.failure or len(judge.hopeful(_working(trials), 1 / understudy.folds.count)) > 1:
        return None
    leader.results[0].size.update(judge.problem.model_of(first).size, fit_seconds=first.seconds)
    chosen, *others = judge.board(trials, leader, [leader])
    return replace(chosen, note=_UNDERSTATED), *others


def _race(
    judge: _Judge, folds: Folds, entrants: list[Entrant], control: Control
) -> tuple[Entrant, Validation]:
    """Race the candidates fold by fold. The last one left runs on only if every fold is to be scored.

    The held-out predictions are not the winner's own: each part comes from the choice of the other parts.
    """
    problem, trials = judge.problem, [Trial(entrant) for entrant in entrants]
    running, fold = trials, 0
    while fold < folds.count and (fold == 0 or len(running) > 1):
        part = control.part(1 - 0.5**fold, 1 - 0.5 ** (fold + 1))
        run_trials(problem, folds, [fold], running, part, MOST_TRAINING_ROWS)
        running, fold = _working(running), fold + 1
        if fold < folds.count:
            running = judge.hopeful(running, fold / folds.count)
    if problem.wants_held_out:
        part = control.part(1 - 0.5**fold, 1)
        run_trials(problem, folds, range(fold, folds.count), running, part, MOST_TRAINING_ROWS)

    finalists = _working(running)
    predictions = _on_shared_folds(problem, finalists)
    losses = judge.losses(predictions)
    sizes = _sizes(finalists)
    winner = finalists[choose(losses, sizes, predictions[0])]

    chosen = np.empty(len(predictions[0].rows), np.int64)
    for rows in cross_fitting_parts(predictions[0]):
        chosen[rows] = choose(losses[:, ~rows], sizes, predictions[0].take(~rows))
    board = judge.board(trials, winner, finalists)
    return winner.entrant, Validation(folds, _spliced(predictions, chosen), None, board)


def _sizes(trials: Sequence[Trial]) -> list[float]:
    """What decides a tie. The ensemble wins one, as no rival also models the features well."""
    return [0 if each.entrant.learner.name == "ensemble" else each.size["parameters"] for each in trials]


def _spliced(predictions: Sequence[Predicted], chosen: Ints) -> Predicted:
    """Each row as the candidate that is `chosen` for it predicts it."""

    def pick(answers: Sequence[Floats], candidates: Ints) -> Floats:
        return np.asarray(np.array(answers)[candidates, np.arange(len(candidates))])

    answers = pick([each.answers for each in predictions], chosen)
    tried, partly_known = [each.partly_known for each in predictions if each.partly_known], None
    if len(tried) == len(predictions):
        places, levels = tried[0].places, tried[0].answers
        by_level = {level: pick([each.answers[level] for each in tried], chosen[places]) for level in levels}
        partly_known = PartlyKnown(places, by_level)
    return predictions[0].with_answers(answers).changed(partly_known=partly_known)


def _working(trials: Sequence[Trial]) -> list[Trial]:
    working = [trial for trial in trials if trial.results and not trial.failure]
    if not working:
        raise next(trial.failure for trial in trials if trial.failure)
    return working


def _shared_folds(trials: Sequence[Trial]) -> tuple[int, ...]:
    """Time may run out within a fold, so that some trials lack it."""
    return tuple(sorted(set.intersection(*(set(trial.results) for trial in trials))))


def _on_shared_folds(problem: TrainingProblem, trials: Sequence[Trial]) -> list[Predicted]:
    return [trial.held_out(problem, _shared_folds(trials)) for trial in trials]


def _standing(dropped: Trial, winner: Trial, metric: str, differences: Mapping[str, float]) -> str:
    """Its metrics cover fewer folds than the winner's, so this compares the two on the same ones."""
    excess = _sign(metric) * differences[f"{metric}_difference"]
    ran = "the first fold" if len(dropped.results) == 1 else f"the first {len(dropped.results)} folds"
    way = "worse" if excess >= 0 else "better"
    return f"On {ran}, its {metric} was {abs(excess):.3g} {way} than {winner.entrant.learner.name}'s."


def _sign(metric: str) -> int:
    """Times this, less is better."""
    return -1 if metric.endswith("accuracy") else 1


def _ranked(board: list[Candidate], metric: str) -> tuple[Candidate, ...]:
    statuses = ("chosen", "finished", "dropped", "skipped", "failed")

    def rank(line: Candidate) -> tuple[int, float]:
        return statuses.index(line.status), _sign(metric) * line.scores.metrics.get(f"{metric}_difference", 0)

    return tuple(sorted(board, key=rank))
