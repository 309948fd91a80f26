"""The routes that predict from rows or a file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import orjson
import pyarrow as pa

from bnserve.core.column import Cell
from bnserve.core.options import option
from bnserve.data.blocks import Block, Records
from bnserve.data.writing import beside, prediction_batch, write_batches
from bnserve.errors import BnserveError, quote, quote_all
from bnserve_service.api.call import Call
from bnserve_service.api.endpoints import Resource
from bnserve_service.api.forms import texts
from bnserve_service.api.openapi import ModelAnswer, extended
from bnserve_service.api.replies import JSON, PIECE_BYTES, TABLE_FORMATS, Reply, long_reply, table_type
from bnserve_service.api.shared_fields import TableFields
from bnserve_service.protocols.extras import Extras, extra_columns
from bnserve_service.protocols.json_rows import prediction_objects
from bnserve_service.protocols.scoring import Decision, Scoring

resource = Resource("predictions", "Classes and their posteriors, or numbers and their quantiles.")


@dataclass(frozen=True)
class PredictRequest(TableFields, Decision, Extras):
    keep: Sequence[str] = texts("Columns to carry along to the answer, such as an id.")


@dataclass(frozen=True)
class PredictionReason:
    feature: str
    state: str
    contribution: float


@dataclass(frozen=True, kw_only=True)
class PredictedRow:
    standard_errors: dict[str, float] = option(dict, "Only where the answer is not exact.")
    reasons: list[PredictionReason] = option(list, "On request, the largest first.")
    rarity: float = option(0.0, "On request. Near 1, the row is unlike those that the model knows.")
    keep: dict[str, Any] = option(dict, "Only where columns are carried along.")
    id: str = option("", "Only while the model's log is on.")


@dataclass(frozen=True)
class Prediction(PredictedRow):
    predicted: Cell = field(metadata={"data_key": "class"})
    posterior: dict[str, float]
    intervals: dict[str, list[float]] = option(dict, "On request: each class's low and high bound.")


@dataclass(frozen=True)
class NumberPrediction(PredictedRow):
    mean: float
    quantiles: dict[str, float]
    above: dict[str, float] = option(dict, "On request: the chance of more than each limit.")


Predicted = extended("Predicted", ModelAnswer, predictions=list[Prediction])
PredictedNumbers = extended("PredictedNumbers", ModelAnswer, predictions=list[NumberPrediction])


@resource.view(
    "POST /v1/models/<ref>/predict",
    "predict",
    quick=True,
    takes=PredictRequest,
    example={"rows": [{}]},
    gives=Predicted | PredictedNumbers,
    gives_files=TABLE_FORMATS,
)
def predict(call: Call, ref: str) -> Reply:
    """The class and its posterior for each row, or a number's mean and quantiles

    A row is like `{"temperature": 38.5}`. An empty one gets the prior.
    The answer is in the type that `Accept` names. With a table, `X-Warnings` holds the warnings.
    """
    service = call.service
    loaded, media_type = service.store.cache.get(ref), table_type(call.environ.get("HTTP_ACCEPT"))
    asked = call.parse(PredictRequest)
    asked.check_source(service.settings)
    keep = list(dict.fromkeys(asked.keep))
    scoring = Scoring(service, loaded, asked, len(keep), asked)
    blocks: Iterable[Block | Records] = [asked.rows]
    if is_file := asked.file is not None or asked.read_options:
        blocks = scoring.blocks(asked.upload().stream, asked)
    else:
        scoring.check_size(len(asked.rows))
    if media_type == JSON:
        pieces = _as_json(scoring, blocks, keep)
    else:
        pieces = write_batches((_as_batch(scoring, one, keep) for one in blocks), TABLE_FORMATS[media_type])
    reply = long_reply(pieces, media_type, service.settings)
    if is_file or media_type != JSON:
        reply.headers.extend(scoring.headers)
    return reply


def _as_batch(scoring: Scoring, block: Block | Records, keep: Sequence[str]) -> pa.RecordBatch:
    found = scoring.predict(block)
    carried, extras = _carried(block, keep), extra_columns(scoring.model, found)
    if found.amounts is None:
        answers = scoring.model.labels, found.decisions, found.posteriors
        batch = prediction_batch(*answers, carried, extras, found.actions)
    else:
        batch = beside(
            carried, {name: pa.array(own) for name, own in found.amounts.columns().items()} | extras
        )
    return (
        batch
        if scoring.ids is None
        else batch.append_column("prediction_id", pa.array(scoring.ids, pa.string()))
    )


def _as_json(scoring: Scoring, blocks: Iterable[Block | Records], keep: Sequence[str]) -> Iterator[bytes]:
    loaded, comma = scoring.loaded, b""
    yield b'{"model":"%b","version":%d,"predictions":[' % (loaded.name.encode(), loaded.number)
    for block in blocks:
        found, kept = scoring.predict(block), keep and _kept(block, keep)
        step = PIECE_BYTES // (scoring.answer_bytes + len(orjson.dumps(keep))) or 1
        for start in range(0, len(block), step):
            span = slice(start, start + step)
            yield comma + prediction_objects(
                scoring.model, found, span, kept(span) if kept else (), scoring.ids
            )
            comma = b","
    yield b"]," + orjson.dumps({"exact": scoring.exact, "warnings": scoring.warnings})[1:]


def _carried(rows: Block | Records, keep: Sequence[str]) -> dict[str, pa.Array]:
    if keep and not isinstance(rows, Block):
        _check_kept(rows := list(rows), keep)
    block = rows if isinstance(rows, Block) else Block(rows)
    return {name: block.column(name) for name in keep}


def _kept(rows: Block | Records, keep: Sequence[str]) -> Callable[[slice], Records]:
    """From a span of the rows to their kept cells. Those that came as JSON go back as they came."""
    if isinstance(rows, Block):
        table = pa.table(_carried(rows, keep))
        return lambda span: table[span].to_pylist()
    _check_kept(rows := list(rows), keep)
    return lambda span: [{name: row.get(name) for name in keep} for row in rows[span]]


def _check_kept(rows: Records, keep: Sequence[str]) -> None:
    if rows and (lacking := set(keep).difference(*rows)):
        raise BnserveError(f"No row has the column {quote_all(sorted(lacking))}, which is to be kept.")
    for name in keep:
        if any(isinstance(row.get(name), list | dict) for row in rows):
            raise BnserveError(f"Column {quote(name)} holds lists or objects, so it cannot be kept.")
