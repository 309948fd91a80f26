from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson
import pyarrow as pa

from bnserve.core.column import Cell
from bnserve.core.options import option
from bnserve.data.blocks import Block, Records
from bnserve.data.writing import prediction_batch, write_batches
from bnserve.errors import BnserveError, quote, quote_all
from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import texts
from bnserve_service.api.openapi import extended
from bnserve_service.api.replies import (
    JSON,
    TABLE_FORMATS,
    TABLE_OFFERS,
    Reply,
    bytes_reply,
    file_reply,
    json_reply,
    spooled,
)
from bnserve_service.api.shared_fields import TableFields
from bnserve_service.protocols.json_rows import prediction_objects
from bnserve_service.protocols.scoring import Decision, Scoring
from bnserve_store.actions.evaluate import Evaluation, evaluate_version

resource = Resource("predictions", "Classes and their posteriors.")


@dataclass(frozen=True)
class PredictRequest(TableFields, Decision):
    keep: Sequence[str] = texts("Columns to carry along to the answer, such as an id.")


@dataclass(frozen=True)
class EvaluateRequest(TableFields):
    dataset: str | None = option(None, "The id of a labelled dataset.")


@dataclass(frozen=True)
class Prediction:
    predicted: Cell = field(metadata={"data_key": "class"})
    posterior: dict[str, float]
    standard_errors: dict[str, float] = option(dict, "Only where the answer is not exact.")
    keep: dict[str, Any] = option(dict, "Only where columns are carried along.")


@dataclass(frozen=True)
class Predicted:
    model: str
    version: int
    predictions: list[Prediction]
    exact: bool
    warnings: list[str]


@resource.route(
    "POST /v1/models/<ref>/predict",
    "predict",
    quick=True,
    takes=PredictRequest,
    gives=Predicted,
    gives_files=list(TABLE_FORMATS),
)
def predict(call: Call, ref: str) -> Reply:
    """The class and its posterior for each row

    The answer is in the type that `Accept` names. With a table, `X-Warnings` holds the warnings.
    """
    loaded, media_type = call.service.store.cache.get(ref), call.wanted(TABLE_OFFERS)
    request = call.parse(PredictRequest)
    request.check_source(call)
    scoring = Scoring(call, loaded, request)
    if request.file is None and not request.read_options:
        scoring.check_size(len(request.rows))
        data = b"".join(_answer(scoring, [request.rows], request.keep, media_type))
        return bytes_reply(data, media_type, headers=() if media_type == JSON else scoring.headers)
    blocks = scoring.blocks(request.upload().stream, request)
    # The whole answer goes to disk first, so that a bad last row still gets an error and its status.
    file = spooled(_answer(scoring, blocks, request.keep, media_type), call.service.settings)
    return file_reply(file, media_type, scoring.headers)


@resource.route(
    "POST /v1/models/<ref>/evaluate", "train", takes=EvaluateRequest, gives=extended("Evaluated", Evaluation)
)
def evaluate(call: Call, ref: str) -> Reply:
    """Score a version on labelled rows, and log the metrics in MLflow"""
    request = call.parse(EvaluateRequest)
    request.check_source(call, request.dataset)
    return json_reply(evaluate_version(call.service.store, ref, request.dataset or request.upload()))


def _answer(
    scoring: Scoring, blocks: Iterable[Block | Records], keep: Sequence[str], media_type: str
) -> Iterator[bytes]:
    if media_type == JSON:
        return _as_json(scoring, blocks, keep)
    return write_batches((_as_batch(scoring, block, keep) for block in blocks), TABLE_FORMATS[media_type])


def _as_batch(scoring: Scoring, block: Block | Records, keep: Sequence[str]) -> pa.RecordBatch:
    found = scoring.predict(block)
    return prediction_batch(scoring.model.labels, found.choices, found.posteriors, _carried(block, keep))


def _as_json(scoring: Scoring, blocks: Iterable[Block | Records], keep: Sequence[str]) -> Iterator[bytes]:
    loaded, comma = scoring.loaded, b""
    yield b'{"model":"%b","version":%d,"predictions":[' % (loaded.name.encode(), loaded.number)
    for block in blocks:
        found = scoring.predict(block)
        yield comma + prediction_objects(scoring.model, found, _kept(block, keep) if keep else ())
        comma = b","
    yield b"]," + orjson.dumps({"exact": scoring.exact, "warnings": scoring.warnings})[1:]


def _carried(rows: Block | Records, keep: Sequence[str]) -> dict[str, pa.Array]:
    if keep and not isinstance(rows, Block):
        _check_kept(rows, keep)
    block = rows if isinstance(rows, Block) else Block(rows)
    return {name: block.column(name) for name in keep}


def _kept(rows: Block | Records, keep: Sequence[str]) -> Records:
    """Cells that came as JSON go back as they came."""
    if isinstance(rows, Block):
        return list(pa.table(_carried(rows, keep)).to_pylist())
    _check_kept(rows, keep)
    return [{name: row.get(name) for name in keep} for row in rows]


def _check_kept(rows: Records, keep: Sequence[str]) -> None:
    if rows and (lacking := set(keep).difference(*rows)):
        raise BnserveError(f"No row has the column {quote_all(sorted(lacking))}, which is to be kept.")
    for name in keep:
        if any(isinstance(row.get(name), list | dict) for row in rows):
            raise BnserveError(f"Column {quote(name)} holds lists or objects, so it cannot be kept.")
