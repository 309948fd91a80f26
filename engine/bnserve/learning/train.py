"""A whole training run: choose the learner, fit it, evaluate it and set its decision rule."""

import secrets
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from bnserve.bayes_net import BayesNet
from bnserve.core.column import CodedColumn, CodedTable
from bnserve.core.model import Model
from bnserve.core.notices import Notice
from bnserve.core.options import parse
from bnserve.data.options import NO_OVERRIDE, ColumnOverride
from bnserve.errors import BnserveError, quote
from bnserve.evaluation.report.setting import Setting
from bnserve.evaluation.results import HeldOut, HeldOutNumbers, Predicted, Scored, Scores
from bnserve.learning.checks import check_columns, check_spec, check_table
from bnserve.learning.control import Control, Progress
from bnserve.learning.finishing.pitfalls import leakage_warnings, low_cover_warnings, rare_class_warnings
from bnserve.learning.finishing.reference import with_reference
from bnserve.learning.finishing.rule import DecisionRule
from bnserve.learning.finishing.telling_gaps import telling_gap_notices
from bnserve.learning.learner import Entrant, find_learner
from bnserve.learning.learners.table import LEARNERS
from bnserve.learning.problem import TrainingProblem
from bnserve.learning.refit import blurred_cuts, in_network_states, network_overrides
from bnserve.learning.results import Trained, Validation
from bnserve.learning.rows.choice import choose_rows
from bnserve.learning.rows.experiments import read_experiments, with_names_kept
from bnserve.learning.spec import TrainingSpec
from bnserve.learning.trials import VALIDATION_SHARE, cross_validate, validation_part
from bnserve.learning.validation.on_folds import report_on_folds
from bnserve.learning.validation.on_table import Provenance, ReportOptions, report_on_table
from bnserve.learning.validation.regression import fit_regression, terms_of


def code_table(
    code: Callable[..., CodedTable],
    column_names: Sequence[str],
    spec: TrainingSpec,
    base: Model | None = None,
) -> CodedTable:
    """Code a table as the request calls for. `code` is `code_frame` or `code_files`, with its table given.

    Besides the user's overrides, it gets those that the user's arcs or network need.
    """
    check_columns(spec, column_names)
    table = _code_for_learning(code, column_names, with_names_kept(spec), base)
    subgroups, coded = dict.fromkeys(spec.evaluation.subgroups), _by_name(table)
    if lacking := subgroups.keys() - coded.keys():  # These are no features, so they are read on their own.
        overrides = dict.fromkeys(column_names, ColumnOverride(kind="ignored"))
        for name in lacking:
            given = spec.columns.get(name, NO_OVERRIDE)
            overrides[name] = replace(given, kind=None if given.kind == "ignored" else given.kind, keep=True)
        coded |= _by_name(code(overrides))
    return replace(table, subgroups=tuple(coded[name] for name in subgroups if name in coded))


def _by_name(table: CodedTable) -> dict[str, CodedColumn]:
    return {coded.column.name: coded for coded in table.coded if coded.column.kind != "ignored"}


def _code_for_learning(
    code: Callable[..., CodedTable], column_names: Sequence[str], spec: TrainingSpec, base: Model | None
) -> CodedTable:
    keep = [name for role, name in spec.roles.items() if role == "group"]
    exact = [name for role, name in spec.roles.items() if role in ("weight", "time")]
    code = partial(code, target=spec.target, keep=keep, exact=exact)
    if base is None:
        learner = find_learner(spec.learner, LEARNERS)
        needed = learner.needed_columns(parse(learner.options, spec.options, f"{learner.name} option"))
        kept = set(needed).intersection(column_names)
        return code(
            spec.columns | {name: replace(spec.columns.get(name, NO_OVERRIDE), keep=True) for name in kept}
        )
    overrides = network_overrides(base, spec, dict.fromkeys(column_names))
    table = code(overrides)
    finer = {name: replace(overrides[name], cuts=cuts) for name, cuts in blurred_cuts(table, base).items()}
    return code(overrides | finer) if finer else table


def train(
    table: CodedTable,
    spec: TrainingSpec,
    *,
    threads: int = 1,
    on_progress: Progress | None = None,
    test: Iterable[Any] | None = None,
    base: Model | None = None,
) -> Trained:
    """`test` is the blocks of the dataset to evaluate on; `base` the network that an expert starts from."""
    spec = _naming_base(spec, base)
    entrant = check_spec(spec, [column.name for column in table.columns])
    needed = entrant.learner.needed_columns(entrant.options) if base is None else base.index
    time_is_dates = any(column.dates for column in table.columns if column.name == spec.evaluation.time)
    experiments = read_experiments(table, spec)
    table, spec, rows, row_warnings = choose_rows(table, spec, needed)
    if base is not None:
        table = in_network_states(table, base, spec)
    seed = secrets.randbits(32) if spec.seed is None else spec.seed
    control = Control(seed, threads, time.monotonic() + (spec.max_seconds or inf), on_progress)
    problem = TrainingProblem(table, spec, rows, base, experiments)
    warnings = [*table.warnings, *row_warnings, *check_table(problem, entrant)]
    rule = DecisionRule.of(problem)

    validation, used = Validation(), 0.0
    if problem.wants_held_out and not entrant.learner.validates:
        validation, used = cross_validate(problem, entrant, validation_part(control)), VALIDATION_SHARE
    fitted = entrant.fit(problem, control.part(used, 1))
    model, report, validation = problem.model_of(fitted), fitted.report, fitted.validation or validation
    if (costs := rule.fit(validation.held_out)) is not None:
        model = replace(model, costs=costs, positive_class=rule.positive, actions=rule.actions)
    size = {"fit_seconds": fitted.seconds} | model.size
    warnings += [*report.warnings, *validation.warnings]
    warnings += leakage_warnings(problem, control)
    winner = find_learner(fitted.learner, LEARNERS)
    chosen = Entrant(winner, parse(winner.options, fitted.options))
    warnings += telling_gap_notices(problem, chosen, validation, control.part(1, 1, "evaluate"))

    asked, evaluating = spec.evaluation, control.part(1, 1, "evaluate")
    scores, findings, regression, description = Scores(), None, None, "none"
    scored: Scored | None = None
    training_rows = int(rows.count_units()) if rows.tallied else len(rows)
    folds = validation.folds if asked.cross_validates else None
    if (test is not None or folds) and model.target is not None and time.monotonic() < control.deadline:
        regression = fit_regression(problem, terms_of(problem), evaluating)
    if test is not None:
        defaults = ReportOptions(spec.weight, asked.group, asked.time, asked.subgroups, spec.positive_class)
        provenance = Provenance(defaults, spec.columns, training_rows, regression)
        found = report_on_table(
            BayesNet(model), test, ReportOptions(interval=asked.interval), provenance, seed
        )
        scores, findings, scored, description = found.scores, found.validation, found.scored, "a test dataset"
        warnings += found.warnings
    elif folds is not None:
        scored = validation.likelihoods if validation.held_out is None else rule.apply(validation.held_out)
        assert scored is not None
        setting = Setting(model, asked.interval, rule.event, training_rows, spec.weight, asked.group)
        scores, findings = report_on_folds(
            problem, folds, scored, setting, regression, time_is_dates, evaluating
        )
        description = folds.description
    held_out = scored if isinstance(scored, Predicted) else None
    if isinstance(held_out, HeldOut) and costs is None:
        warnings += rare_class_warnings(held_out, problem.classes)
    if isinstance(held_out, HeldOutNumbers):
        warnings += low_cover_warnings(held_out)
    if control.timeouts:
        warnings.append(
            Notice(
                "out_of_time",
                f"max_seconds cut the run short ({', '.join(sorted(control.timeouts))}). The model is the "
                "best that was found in time, and another run may give another.",
            )
        )
    return Trained(
        model=with_reference(model, problem, held_out),
        options=fitted.options,
        seed=seed,
        scores=replace(scores, metrics={**scores.metrics, **size}),
        evaluation=description,
        held_out=held_out,
        report=report,
        leaderboard=validation.leaderboard,
        warnings=tuple(warnings),
        validation=findings,
        regression=regression,
    )


def _naming_base(spec: TrainingSpec, base: Model | None) -> TrainingSpec:
    """The service finds `base` by the option `network`; in Python it is given as it is."""
    if base is None:
        if spec.learner == "expert" and spec.options.get("network") is not None:
            raise BnserveError(
                "The option network names a model of the service. In Python, pass one to learn_network."
            )
        return spec
    if spec.learner != "expert":
        raise BnserveError(f"Only the learner 'expert' refits a network, not {quote(spec.learner)}.")
    return replace(spec, options={"network": base.members[0].network.name, **spec.options})
