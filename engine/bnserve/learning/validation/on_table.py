"""The report of a finished model on a labelled table, which streams past once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnserve.bayes_net import BayesNet
from bnserve.core.column import CodedTable
from bnserve.core.kernels import Codes, Flags, Floats
from bnserve.core.model import Model
from bnserve.core.network import Variable
from bnserve.core.notices import EXAMPLES, Notice
from bnserve.core.options import option, parse
from bnserve.data.blocks import Block, columns_of
from bnserve.data.cells.converting import from_any
from bnserve.data.encoding.encoder import Encoder
from bnserve.data.options import NO_OVERRIDE, ColumnOverride
from bnserve.data.schema.coding import code_reading, coded_table
from bnserve.data.schema.interpreting import Context, interpret
from bnserve.errors import BnserveError, quote, suggest
from bnserve.evaluation.assembly import assemble
from bnserve.evaluation.folds import DEFAULT_INTERVAL
from bnserve.evaluation.kinds import kind_of
from bnserve.evaluation.labelled import score_rows
from bnserve.evaluation.report.divisions import Division, by_period, by_subgroup
from bnserve.evaluation.report.records import ValidationReport
from bnserve.evaluation.report.regression import Regression
from bnserve.evaluation.report.setting import Rival, Setting
from bnserve.evaluation.results import Likelihoods, PartlyKnown, Predicted, Scores
from bnserve.evaluation.rows import Rows, check_weights, group_numbers
from bnserve.inference.classify.decisions import Classes
from bnserve.learning.checks import check_subgroups
from bnserve.learning.rows.choice import as_cases, checked_times, scale_notices
from bnserve.learning.validation.on_folds import regression_note


@dataclass(frozen=True)
class ReportOptions:
    weight: str | None = option(None, "A column of weights or counts: a weight of n counts as n rows.")
    group: str | None = option(
        None, "A column whose equal values mark rows that depend on each other. By default, as in training."
    )
    time: str | None = option(None, "A column of dates or numbers, to report the metrics by period.")
    subgroups: Sequence[str] = option((), "Columns to report the metrics by.")
    positive_class: Any = option(None, "The class that the curves are about. By default, as in training.")
    interval: float = option(
        DEFAULT_INTERVAL, "The confidence of the metrics' intervals.", at_least=0.5, at_most=0.999
    )


@dataclass(frozen=True, eq=False)
class Provenance:
    """What training left for later reports. `defaults` hold only where a table has their columns."""

    defaults: ReportOptions = ReportOptions()
    overrides: Mapping[str, ColumnOverride] | None = None
    training_rows: int | None = None
    regression: Regression | None = None

    @classmethod
    def of(
        cls,
        report: Mapping[str, Any] | None,
        regression: Regression | None,
        columns: Mapping[Any, Any] | None,
    ) -> "Provenance":
        """From the fields of a training's report, and its `columns`. The group and the event hold on."""
        if report is None:
            return cls()
        overrides = {str(name): parse(ColumnOverride, given) for name, given in (columns or {}).items()}
        defaults = ReportOptions(group=report["group"], positive_class=report["event"])
        return cls(defaults, overrides, report["training_rows"], regression)


class TableReport(NamedTuple):
    scores: Scores
    validation: ValidationReport
    scored: Predicted | Likelihoods
    warnings: tuple[Notice, ...]


def report_on_table(
    net: BayesNet, blocks: Iterable[Any], asked: ReportOptions, provenance: Provenance, seed: int = 1
) -> TableReport:
    """Each block is a `Block` or a DataFrame. The `seed` draws the cells that are hidden."""
    model, defaults = net.model, provenance.defaults
    check_subgroups(asked.subgroups, model.target)
    label = defaults.positive_class if asked.positive_class is None else asked.positive_class
    if label is not None and (model.target is None or model.numeric_target):
        raise BnserveError("positive_class needs a model with a target that is a class.")
    event = None if label is None else Classes(model.columns, model.target_variable).position(label)

    bystander = _Bystander(model, asked, provenance)
    scored, warnings = score_rows(net, bystander.watch(blocks), seed)
    used = bystander.used
    rows = Rows(scored.rows)
    if used.group is not None:
        rows = replace(rows, groups=group_numbers(pd.factorize(bystander.cells(used.group))[0][scored.rows]))
    if used.weight is not None:
        weights = bystander.coded(used.weight, as_numbers=True).numbers[used.weight]
        check_weights(used.weight, weights, scored.rows)
        counts = weights[scored.rows] > 0
        scored, rows = _without_rows(scored, counts), replace(rows, weights=weights[scored.rows]).take(counts)
        assert rows.weights is not None
        rows = as_cases(rows, rows.weights, *bystander.features_and_class())
        warnings += tuple(scale_notices(used.weight, rows))
    scored = scored.changed(weights=rows.weights, groups=rows.cases)

    divisions: list[Division] = []
    for name in dict.fromkeys(used.subgroups):
        divisions += [by_subgroup(coded, scored.rows, model) for coded in bystander.coded(name).coded]
    if used.time is not None:
        table = bystander.coded(used.time, as_numbers=True)
        times = checked_times(used.time, table.numbers[used.time], scored.rows)[scored.rows]
        divisions.append(by_period(used.time, times, table.columns[0].dates, scored.folds))
    rivals, kind = [], kind_of(model)
    if isinstance(scored, Predicted):
        if bystander.unreadable is not None:
            warnings += (bystander.unreadable,)
        elif provenance.regression is not None:
            regressed = np.concatenate(bystander.regressed)[scored.rows]
            rivals.append(Rival(kind.regression_name, regressed, regression_note(provenance.regression)))
        prior, _ = kind.predict(net, [{}])
        rivals.append(Rival("base_rate", prior.repeat(len(scored.rows), axis=0)))
    setting = Setting(model, asked.interval, event, provenance.training_rows, used.weight, used.group)
    return TableReport(*assemble(scored, setting, divisions, rivals), scored, warnings)


class _Bystander:
    """Keeps what the report needs of each block, besides the model's predictions."""

    def __init__(self, model: Model, asked: ReportOptions, provenance: Provenance) -> None:
        self.used, self.regressed = asked, list[Floats]()
        self._model, self._provenance = model, provenance
        self._cells: dict[str, list[pd.Series]] = {}
        self._codes: list[Codes] = []
        self._context = Context()
        read = {*model.features, model.target}
        self._read = [one for one in model.variables if one.name in read]
        self.unreadable: Notice | None = None

    def watch(self, blocks: Iterable[Any]) -> Iterator[Any]:
        regression = self._provenance.regression
        for_regression = self._encoder(() if regression is None else regression.variables)
        for_tally = self._encoder(self._read)
        for number, block in enumerate(blocks):
            if number == 0:
                self._choose_columns(block)
            yield block
            for name, parts in self._cells.items():
                parts.append(block.column(name).to_pandas() if isinstance(block, Block) else block[name])
            if regression is not None and self.unreadable is None:
                try:
                    codes = for_regression.encode(block, "unknown").codes
                except BnserveError as error:  # in a column that the model itself does not read
                    message = f"The regression is left out, as it cannot read the table: {EXAMPLES}"
                    self.unreadable = Notice("no_regression", message, None, (str(error),))
                else:
                    self.regressed.append(regression.answers(codes))
            if self.used.weight is not None:
                self._codes.append(for_tally.encode(block, "unknown").codes)

    def cells(self, name: str) -> pd.Series:
        return pd.concat(self._cells[name], ignore_index=True)

    def coded(self, name: str, as_numbers: bool = False) -> CodedTable:
        """One column, read as training would read it."""
        override = (self._provenance.overrides or {}).get(name, NO_OVERRIDE)
        kinds = {column.name: column.kind for column in self._model.columns if column.kind != "ignored"}
        override = replace(override, kind="numeric" if as_numbers else kinds.get(name), keep=True)
        reading = interpret(name, from_any(self.cells(name)), override, self._context)
        return coded_table(
            len(reading.vector), [code_reading(reading, override, exact=[name] * as_numbers)], ()
        )

    def features_and_class(self) -> tuple[list[Codes], list[Codes]]:
        codes = dict(zip([one.name for one in self._read], np.hstack(self._codes), strict=True))
        labels = [] if self._model.target is None else [codes.pop(self._model.target)]
        return list(codes.values()), labels

    def _encoder(self, variables: Sequence[Variable]) -> Encoder:
        return Encoder(self._model.columns, variables, self._model.target, self._model.index)

    def _choose_columns(self, block: Any) -> None:
        names = list(columns_of(block.rows) if isinstance(block, Block) else block)
        asked, defaults = self.used, self._provenance.defaults
        roles = ("weight", "group", "time")
        named = [(role, getattr(asked, role)) for role in roles] + [
            ("subgroup", one) for one in asked.subgroups
        ]
        for role, name in named:
            if name is not None and name not in names:
                raise BnserveError(f"The {role} {quote(name)} is not a column. {suggest(name, names)}")
        inherited = {
            role: getattr(defaults, role)
            for role in roles
            if getattr(asked, role) is None and getattr(defaults, role) in names
        }
        subgroups = asked.subgroups or tuple(name for name in defaults.subgroups if name in names)
        used = self.used = replace(asked, subgroups=subgroups, **inherited)
        self._cells = {
            name: [] for name in (used.weight, used.group, used.time, *subgroups) if name is not None
        }
        if isinstance(block, Block):
            self._context = Context(block.style, "plain")


def _without_rows(scored: Predicted | Likelihoods, kept: Flags) -> Predicted | Likelihoods:
    if isinstance(scored, Likelihoods) or (tried := scored.partly_known) is None:
        return scored.take(kept)
    stay = kept[tried.places]
    by_level = {level: answers[stay] for level, answers in tried.answers.items()}
    places = (kept.cumsum() - 1)[tried.places[stay]]
    return scored.take(kept).changed(partly_known=PartlyKnown(places, by_level))
