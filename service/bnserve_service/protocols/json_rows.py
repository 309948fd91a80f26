"""Rows of an answer as JSON objects, with commas between them.

They are put together from pieces of text, as a dictionary for each row would cost more than scoring it.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import orjson
import pandas as pd
import pyarrow as pa

from bnserve.core.kernels import Floats
from bnserve.core.model import Model
from bnserve.data.blocks import Records
from bnserve.data.cells.meaning import text_of
from bnserve.inference.amounts import Amounts
from bnserve.inference.prediction import Predictions
from bnserve_store.signature import output_names

_CELLS_A_PIECE = 2**17
_MEAN = b'{"mean":%b'


class _Templates(NamedTuple):
    """How an object starts for each class, and two ways to go on with a `%b` for each class."""

    starts: list[bytes]
    by_label: bytes
    by_column: bytes


_templates: WeakKeyDictionary[Model, _Templates] = WeakKeyDictionary()


def prediction_objects(
    model: Model, found: Predictions, span: slice, kept: Records, ids: list[str] | None
) -> bytes:
    """Some rows, as in `{"class": "no", "posterior": {"no": 0.9, "yes": 0.1}}`.

    For a number, as in `{"mean": 4.2, "quantiles": {"0.5": 3.9}, "above": {"10": 0.02}}`.
    """
    if found.amounts is None:
        heads, tail, numbers = _class_parts(model, found, span)
    else:
        heads, tail, numbers = _number_parts(found.amounts, found.standard_errors, span)
    heads = heads if ids is None else _with_ids(heads, b"id", ids[span])
    if kept:
        heads = [b'%b,"keep":%b' % (head, _literal(cells)) for head, cells in zip(heads, kept, strict=True)]
    if found.reasons is not None:
        rows = ([one._asdict() for one in found.reasons[row]] for row in range(len(found.choices))[span])
        heads = [b'%b,"reasons":%b' % (head, _literal(own)) for head, own in zip(heads, rows, strict=True)]
    if found.rarity is not None:
        tail += b',"rarity":%b'
        numbers = np.column_stack([numbers, found.rarity[span]])
    return _filled(heads, tail + b"}", numbers)


def flat_prediction_objects(model: Model, found: Predictions, ids: list[str] | None) -> bytes:
    """As in `{"class": "no", "posterior_no": 0.9, "posterior_yes": 0.1}`, or with a number's columns."""
    if found.amounts is None:
        heads, numbers = _class_heads(model, found, slice(None)), found.posteriors
        tail = b"," + _templates_of(model).by_column
    else:
        columns = found.amounts.columns()
        heads, numbers = [_MEAN] * len(found.choices), np.column_stack(list(columns.values()))
        tail = b"".join(b",%b:%%b" % _literal(name) for name in list(columns)[1:])
    heads = heads if ids is None else _with_ids(heads, b"prediction_id", ids)
    return _filled(heads, tail + b"}", numbers)


def _class_parts(model: Model, found: Predictions, span: slice) -> tuple[list[bytes], bytes, Floats]:
    """How each row starts, how they all go on, and the numbers for the `%b` in those."""
    by_label = _templates_of(model).by_label
    tail, numbers = b',"posterior":{%b}' % by_label, found.posteriors[span]
    if found.standard_errors is not None:
        tail += b',"standard_errors":{%b}' % by_label
        numbers = np.hstack([numbers, found.standard_errors[span]])
    if found.intervals is not None:
        tail += b',"intervals":{%b}' % b",".join(_literal(text_of(one)) + b":[%b,%b]" for one in model.labels)
        numbers = np.hstack([numbers, found.intervals[span].reshape(len(numbers), -1)])
    return _class_heads(model, found, span), tail, numbers


def _class_heads(model: Model, found: Predictions, span: slice) -> list[bytes]:
    starts = _templates_of(model).starts
    starts = starts + _starts(found.actions) if found.actions else starts
    return [starts[decision] for decision in found.decisions[span].tolist()]


def _number_parts(amounts: Amounts, errors: Floats | None, span: slice) -> tuple[list[bytes], bytes, Floats]:
    by_level = dict(zip(amounts.levels, amounts.quantiles[span].T, strict=True))
    by_limit = dict(zip(amounts.limits, amounts.above[span].T, strict=True))
    tail, columns = (
        _keyed(b"quantiles", by_level),
        [amounts.mean[span], *by_level.values(), *by_limit.values()],
    )
    if by_limit:
        tail += _keyed(b"above", by_limit)
    if errors is not None:
        tail += _keyed(b"standard_errors", ["mean"])
        columns.append(errors[span])
    return [_MEAN] * len(columns[0]), tail, np.column_stack(columns)


def _keyed(name: bytes, keys: Iterable[object]) -> bytes:
    return b',"%b":{%b}' % (name, b",".join(_literal(str(key)) + b":%b" for key in keys))


def sample_objects(sample: pd.DataFrame, step: int) -> Iterator[bytes]:
    """For a frame of categories, `step` rows at a time."""
    pieces, codes = list[bytes](), np.empty(sample.shape, np.int32, order="F")
    for at, (name, column) in enumerate(sample.items()):
        start = b"%b%b:" % (b",{" if at == 0 else b",", orjson.dumps(name))
        end = b"}" if at == sample.shape[1] - 1 else b""
        codes[:, at] = column.array.codes + np.int32(len(pieces))
        pieces += [start + orjson.dumps(state) + end for state in column.array.categories.tolist()]
    choices = np.array(pieces, object)
    for first in range(0, len(codes), step):
        text = b"".join(choices[codes[first : first + step].ravel()].tolist())
        yield text if first else text.removeprefix(b",")


def table_objects(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
    """For columns of any type."""
    comma = b""
    for batch in batches:
        step = _CELLS_A_PIECE // (batch.num_columns or 1) or 1
        for start in range(0, len(batch), step):
            yield comma + orjson.dumps(batch[start : start + step].to_pylist(), default=str)[1:-1]
            comma = b","


def _with_ids(heads: list[bytes], key: bytes, ids: Sequence[str]) -> list[bytes]:
    return [b'%b,"%b":%b' % (head, key, _literal(own)) for head, own in zip(heads, ids, strict=True)]


def _filled(heads: list[bytes], tail: bytes, numbers: Floats) -> bytes:
    if not heads:
        return b""
    texts = orjson.dumps(numbers.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
    return ((tail + b",").join(heads) + tail) % tuple(texts)


def _templates_of(model: Model) -> _Templates:
    if (templates := _templates.get(model)) is None:
        templates = _templates[model] = _Templates(
            _starts(model.labels),
            b",".join(_literal(text_of(label)) + b":%b" for label in model.labels),
            b",".join(_literal(name) + b":%b" for name in output_names(model)[1:]),
        )
    return templates


def _starts(answers: Sequence[object]) -> list[bytes]:
    return [b'{"class":' + _literal(answer) for answer in answers]


def _literal(value: object) -> bytes:
    """JSON that a template leaves as it is."""
    if isinstance(value, int) and not isinstance(value, bool):
        return b"%d" % value  # orjson stops at 64 bits
    return orjson.dumps(value, default=str).replace(b"%", b"%%")
