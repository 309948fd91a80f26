"""The functions that Python users call: learn a network from a table, evaluate it, and read or write it."""

import gzip
import io
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
from joblib import effective_n_jobs

from bnserve.bayes_net import BayesNet
from bnserve.core.column import CodedTable
from bnserve.core.model import Model
from bnserve.core.options import parse
from bnserve.data.cells.converting import ArrowStream, arrow_table
from bnserve.data.options import NO_OVERRIDE
from bnserve.data.schema.coding import code_frame
from bnserve.data.schema.kinds import NUMBERS_AS_CLASSES
from bnserve.errors import BnserveError, quote, warn
from bnserve.evaluation.kinds import CLASS, NUMBER, TargetKind
from bnserve.evaluation.report.records import ValidationReport
from bnserve.formats.document import to_json
from bnserve.formats.interchange import MAX_FILE_BYTES, export_model, format_of_name, import_model
from bnserve.learning.results import Trained
from bnserve.learning.spec import TrainingSpec
from bnserve.learning.train import code_table, train
from bnserve.learning.validation.on_table import Provenance, ReportOptions, report_on_table

if TYPE_CHECKING:
    from bnserve.estimator import BayesNetClassifier, BayesNetRegressor


def read_network(path: str | os.PathLike[str] | dict[str, Any], target: str | None = None) -> BayesNet:
    """Read BIF, XMLBIF, XDSL, NET, DNE, DSC, UAI, YAML or JSON, gzipped or not, whatever the file is called.

    Args:
        path: The file, or a dict with the fields of a network that is written by hand.
        target: The node that `predict` answers for. An exported classifier remembers its own.

    Raises:
        BnserveError: The file is no sound network, is past a limit, or has no such target.
    """
    with io.BytesIO(to_json(path)) if isinstance(path, dict) else Path(path).open("rb") as file:
        model, messages = import_model(file.read(MAX_FILE_BYTES + 1), target)
    warn(messages)
    return BayesNet(model)


def write_network(
    network: "BayesNet | BayesNetClassifier | BayesNetRegressor",
    path: str | os.PathLike[str],
    member: int | None = None,
) -> None:
    """Write the format of the suffix: .bif, .xml, .xdsl, .net, .dot, .json, .yaml or .short.json.

    Args:
        network: A `BayesNet`, or a fitted estimator.
        path: The file. A further .gz packs it. Only .json keeps every model whole.
        member: Which network to write of a model that has several, counting from 0.

    Raises:
        BnserveError: The suffix is unknown, or its format cannot hold the model.
    """
    path = Path(path)
    packed = path.suffix.lower() == ".gz"
    format = format_of_name(path.stem if packed else path.name)
    net = getattr(network, "network_", network)
    if not isinstance(net, BayesNet):
        raise BnserveError("Only a network or a fitted estimator can be written; call `fit` first.")
    data, messages = export_model(net.model, format, member)
    path.write_bytes(gzip.compress(data, compresslevel=6, mtime=0) if packed else data)
    warn(messages)


def learn_network(
    table: pd.DataFrame | ArrowStream,
    learner: str = "bayesian_search",
    *,
    network: BayesNet | None = None,
    n_jobs: int | None = 1,
    **settings: Any,
) -> BayesNet:
    """Learn a network over a table's columns, with or without a `target`.

    Args:
        table: The rows. They may have gaps.
        learner: The way to learn. "bayesian_search", "optimal" and "expert" need no target.
        network: For "expert", a network to refit: the rows are added to what it knows.
        n_jobs: The number of threads, or -1 for all. It does not change the model.
        **settings: `target`, and any other parameter of `BayesNetClassifier`, such as `options` or `weight`.

    Raises:
        BnserveError: A setting is wrong, or the table cannot be learnt from.
    """
    rows = _as_table(table)
    if not isinstance(network, BayesNet | None):
        raise BnserveError(f"network must be a BayesNet, such as read_network gives, not {_kind(network)}.")
    trained = train_frame(
        rows, {**settings, "learner": learner}, n_jobs, None if network is None else network.model
    )
    warn(trained.warnings)
    return BayesNet(trained.model)


def evaluate(
    model: "BayesNet | BayesNetClassifier | BayesNetRegressor",
    table: pd.DataFrame | ArrowStream,
    **settings: Any,
) -> ValidationReport:
    """Score a model on labelled rows: metrics with intervals, curves, breakdowns and baselines.

    Args:
        model: A `BayesNet`, or a fitted estimator. One that was fitted with an `evaluation` is set beside a
            logistic or linear regression of its own training rows.
        table: The rows, with the target's column. They should not be rows that the model learnt from.
        **settings: The columns `weight`, `group`, `time` and `subgroups`; `positive_class`; and `interval`.

    Raises:
        BnserveError: A setting is wrong, or no row can be scored.
    """
    net = getattr(model, "network_", model)
    if not isinstance(net, BayesNet):
        raise BnserveError("Only a network or a fitted estimator can be evaluated; call `fit` first.")
    rows = _as_table(table)
    frame = rows.rename(columns=str) if isinstance(rows, pd.DataFrame) else rows.to_pandas()
    provenance = getattr(model, "provenance_", Provenance())
    found = report_on_table(net, [frame], parse(ReportOptions, settings, "parameter"), provenance)
    warn(found.warnings)
    return found.validation


def train_frame(
    table: pd.DataFrame | pa.Table | Mapping[str, Any],
    settings: Mapping[str, Any],
    n_jobs: int | None,
    base: Model | None = None,
    kind: TargetKind[Any] | None = None,
) -> Trained:
    """`settings` are the fields of a training request. Unlike a request, it is evaluated only if they ask.

    An estimator gives the `kind` of target that it takes.
    """
    given = {name: value for name, value in settings.items() if value is not None or name == "seed"}
    # A request names columns and classes by text; in Python they may be numbers, or anything else.
    given |= {field: str(given[field]) for field in ("target", "weight", "intervention") if field in given}
    if "columns" in given:
        given["columns"] = _with_text_keys(given["columns"])
    if isinstance(costs := given.get("costs"), Mapping):
        given["costs"] = {str(truth): _with_text_keys(row) for truth, row in costs.items()}
    spec = parse(TrainingSpec, {"evaluation": {"folds": 0}, **given}, "parameter")
    if spec.evaluation.dataset is not None:
        raise BnserveError("evaluation.dataset names a dataset of the service. In Python, use evaluate.")
    names = table.column_names if isinstance(table, pa.Table) else [str(name) for name in table]
    spec = spec if kind is None else _with_target_kind(spec, kind)
    coded = code_table(partial(code_frame, table, prefers_classes=kind is CLASS), names, spec, base)
    coded = _as_classes(coded, spec) if kind is CLASS else coded
    return train(coded, spec, threads=effective_n_jobs(n_jobs), base=base)


def _with_target_kind(spec: TrainingSpec, kind: TargetKind[Any]) -> TrainingSpec:
    assert spec.target is not None
    given = spec.columns.get(spec.target, NO_OVERRIDE)
    if kind is NUMBER and (given.cuts is not None or given.kind not in (None, "numeric")):
        raise BnserveError(
            f"A regressor's target is a number, so {quote(spec.target)} takes no `cuts` and no other "
            "`kind` in `columns`. For classes, use BayesNetClassifier."
        )
    if (kind is NUMBER) == (given.kind == "numeric"):
        return spec
    override = replace(given, kind="numeric" if kind is NUMBER else None)
    return replace(spec, columns={**spec.columns, spec.target: override})


def _as_classes(table: CodedTable, spec: TrainingSpec) -> CodedTable:
    if spec.target in table.numbers:
        raise BnserveError(
            f"The target {quote(spec.target)} has so many distinct numbers that it is continuous and not a "
            "class. Use BayesNetRegressor, or bin it by giving its `cuts` in `columns`."
        )
    return replace(table, warnings=tuple(one for one in table.warnings if one.code != NUMBERS_AS_CLASSES))


def _as_table(table: pd.DataFrame | ArrowStream) -> pd.DataFrame | pa.Table:
    rows = table if isinstance(table, pd.DataFrame) else arrow_table(table)
    if rows is None:
        raise BnserveError(
            f"The table must be a DataFrame, as read_table gives, or an Arrow stream, not {_kind(table)}."
        )
    return rows


def _with_text_keys(given: Any) -> Any:
    return {str(key): value for key, value in given.items()} if isinstance(given, Mapping) else given


def _kind(value: Any) -> str:
    return quote(type(value).__name__)
