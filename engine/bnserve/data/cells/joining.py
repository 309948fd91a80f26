"""The blocks of one column as a single vector, though each may have come in another form."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from bnserve.data.cells.lookup import translate
from bnserve.data.cells.vectors import Indexed, Numbers, Texts, Vector, holds_only_text, narrowest


def concatenate(vectors: Sequence[Vector]) -> Vector:
    if len(vectors) == 1:
        return vectors[0]
    filled = [
        vector for vector in vectors if not isinstance(vector, Indexed) or vector.codes.max(initial=-1) >= 0
    ]
    dates = {vector.dates if isinstance(vector, Numbers) else None for vector in filled}
    if dates in ({True}, {False}):
        parts = [
            vector.values if isinstance(vector, Numbers) else np.full(len(vector), np.nan)
            for vector in vectors
        ]
        return Numbers(np.concatenate(parts), True in dates)
    if any(isinstance(vector, Texts) for vector in filled) and all(map(holds_only_text, filled)):
        return Texts(
            pa.chunked_array(
                [chunk for vector in vectors for chunk in _text_chunks(vector)], pa.large_string()
            )
        )
    return _merged([vector.indexed() for vector in vectors])


def _text_chunks(vector: Vector) -> list[pa.Array]:
    if isinstance(vector, Texts):
        return vector.array.cast(pa.large_string()).chunks  # type: ignore[no-any-return]
    assert isinstance(vector, Indexed)
    return [pa.array(vector.values, pa.large_string()).take(pa.array(vector.codes, mask=vector.codes < 0))]


def _merged(parts: Sequence[Indexed]) -> Indexed:
    if all(part.values is parts[0].values for part in parts):
        return Indexed(np.concatenate([part.codes for part in parts]), parts[0].values)
    positions: dict[tuple[type, Any], int] = {}
    tables = [
        [positions.setdefault((type(value), value), len(positions)) for value in part.values]
        for part in parts
    ]
    dtype = narrowest(len(positions))
    codes = [
        np.array([*table, -1], dtype)[part.codes]
        if dtype is np.int32
        else translate(part.codes, np.array([*table, -1], np.int16)).astype(dtype, copy=False)
        for part, table in zip(parts, tables, strict=True)
    ]
    return Indexed(np.concatenate(codes), [value for _, value in positions])
