"""What is refused before any fitting: a request that cannot be met, or a table with nothing to learn."""

from collections.abc import Sequence
from typing import Any

from bnserve.core.notices import Notice, in_words
from bnserve.core.options import parse
from bnserve.data.options import NO_OVERRIDE
from bnserve.errors import BnserveError, LimitError, quote, quote_all, suggest
from bnserve.learning.learner import Entrant, find_learner
from bnserve.learning.learners.table import LEARNERS
from bnserve.learning.problem import TrainingProblem
from bnserve.learning.spec import TrainingSpec

MAX_SUBGROUPS = 10
_CLASS_SETTINGS = ("costs", "positive_class", "sensitivity")


def check_spec(spec: TrainingSpec, column_names: Sequence[str]) -> Entrant:
    """Refuse what is wrong with a request before any row is read, and give the learner that it names."""
    learner = find_learner(spec.learner, LEARNERS)
    options: Any = parse(learner.options, spec.options, f"{learner.name} option")
    if spec.target is None and learner.needs_target:
        raise BnserveError(f"The learner {quote(learner.name)} needs a target: name the column to predict.")
    if spec.intervention is not None and learner.needs_target:
        general = quote_all(name for name, other in LEARNERS.items() if not other.needs_target)
        raise BnserveError(
            f"The arcs of {quote(learner.name)} are not causes, so it takes no `intervention`. "
            f"Choose a learner from {general}."
        )
    check_columns(spec, column_names)
    _check_evaluation(spec)
    override = spec.columns.get(spec.target or "", NO_OVERRIDE)
    if override.kind == "numeric" and override.cuts is None and "network" not in spec.options:
        _refuse_class_settings(spec)
    _check_rule(spec)
    learner.check(options, column_names, spec.target)
    for name in learner.needed_columns(options):
        if name in spec.roles.values() or spec.columns.get(name, NO_OVERRIDE).kind == "ignored":
            raise BnserveError(
                f"An arc names {quote(name)}, but that column is ignored, or has a role, such as the weight."
            )
    return Entrant(learner, options)


def check_columns(spec: TrainingSpec, column_names: Sequence[str]) -> None:
    """Refuse a request that names a column which the table lacks, or gives a column two roles."""
    named = [("target", spec.target), *spec.roles.items()]
    named += [("subgroup", name) for name in spec.evaluation.subgroups]
    for role, name in [*named, *(("name in columns", name) for name in spec.columns)]:
        if name is not None and name not in column_names:
            raise BnserveError(f"The {role} {quote(name)} is not a column. {suggest(name, column_names)}")
    _check_roles(spec)
    check_subgroups(spec.evaluation.subgroups, spec.target)


def check_subgroups(names: Sequence[str], target: str | None) -> None:
    if target in names:
        raise BnserveError(f"The target {quote(target)} cannot be a subgroup: the metrics are about it.")
    if len(names) > MAX_SUBGROUPS:
        raise LimitError(f"There are {len(names):,} columns in subgroups; the limit is {MAX_SUBGROUPS}.")


def check_table(problem: TrainingProblem, entrant: Entrant) -> list[Notice]:
    """Refuse a table that cannot be learnt from, and give the warnings about one that can."""
    if problem.table.rows == 0:
        raise BnserveError("The table has no rows.")
    kept = {coded.column.name for coded in problem.columns}
    if lost := [name for name in entrant.learner.needed_columns(entrant.options) if name not in kept]:
        raise BnserveError(
            f"An arc names {quote_all(lost)}, which cannot be used. "
            + " ".join(in_words(problem.table.warnings))
        )
    if problem.target is None:
        if not problem.columns:
            raise BnserveError(
                "No column is left to learn from. " + " ".join(in_words(problem.table.warnings))
            )
        return []
    if problem.numbers is not None:
        _check_number(problem)
    elif len(classes := problem.classes) < 2:
        found = f"one class, {quote(classes[0])}" if classes else "no values"
        raise BnserveError(
            f"The target {quote(problem.spec.target)} has {found}; a classifier needs at least two."
        )
    warnings = []
    if len(problem.columns) == 1:
        warnings.append(
            Notice(
                "no_features",
                "No feature is left to learn from, so the model answers with the target's prior.",
            )
        )
    return warnings


def _check_number(problem: TrainingProblem) -> None:
    _refuse_class_settings(problem.spec)
    if len(values := problem.distribution.values) < 2 and problem.base is None:
        found = (
            "has one sample" if len(problem.rows) == 1 else f"is constant: it is {values[0]:g} in every row"
        )
        raise BnserveError(
            f"The target {quote(problem.spec.target)} {found}, so there is nothing to predict."
        )


def _refuse_class_settings(spec: TrainingSpec) -> None:
    if given := [name for name in _CLASS_SETTINGS if getattr(spec, name) is not None]:
        raise BnserveError(
            f"The target {quote(spec.target)} is a number, so it takes no {' or '.join(given)}. For the "
            "chance of passing a limit, predict with `above`. For classes, give its `cuts` in `columns`."
        )


def _check_evaluation(spec: TrainingSpec) -> None:
    asked = spec.evaluation
    if asked.folds == 1:
        raise BnserveError(
            "Cross-validation needs at least 2 folds. Use 0 to skip it, or holdout for one split."
        )
    if asked.folds == 0 and asked.subgroups:
        raise BnserveError("subgroups need an evaluation, but folds is 0.")
    ways = [name for name in ("folds", "holdout", "dataset") if getattr(asked, name) is not None]
    if len(ways) > 1:
        raise BnserveError(
            f"The evaluation takes one of folds, holdout and dataset, but has {' and '.join(ways)}."
        )


def _check_roles(spec: TrainingSpec) -> None:
    taken = {spec.target: "target"}
    for role, name in spec.roles.items():
        if name in taken:
            raise BnserveError(f"The {taken[name]} {quote(name)} cannot also be the {role} column.")
        taken[name] = role
    if spec.half_life is not None and spec.evaluation.time is None:
        raise BnserveError("half_life needs evaluation.time: name the column that tells how old each row is.")


def _check_rule(spec: TrainingSpec) -> None:
    if spec.sensitivity is not None and spec.positive_class is None:
        raise BnserveError("sensitivity and positive_class go together: name the class that is to be found.")
    if spec.costs is not None and spec.sensitivity is not None:
        raise BnserveError("Give either costs, or positive_class with sensitivity; not both.")
    if spec.target is None and (spec.costs is not None or spec.positive_class is not None):
        raise BnserveError("positive_class, costs and sensitivity need a target.")
