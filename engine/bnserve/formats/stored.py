"""The stored form of a model: a short header, a JSON document, every array's raw numbers, and an annex.

The document holds all that decides an answer, and a reader refuses a field there that it does not know. The
annex holds what only describes the model, and a reader takes from it just the fields that it knows.
"""

import math
import struct
import zlib
from typing import Any

import numpy as np
import orjson

from bnserve.core.kernels import Floats
from bnserve.core.limits import MAX_PARENTS
from bnserve.core.model import Model, check_model
from bnserve.errors import BnserveError
from bnserve.formats.document import (
    FORMAT_VERSION,
    Annex,
    Mismatch,
    check_version,
    from_document,
    to_document,
    to_json,
    upgrade,
)

__all__ = ["FORMAT_VERSION", "MAGIC", "dump_model", "load_model"]

MAGIC = b"\x89bnserve"

# The magic bytes, the version, a CRC-32 of all that follows the header, and the document's length.
_HEADER = struct.Struct("<8sIIQ")
# What ends a file that has an annex: the length of the annex's JSON, and a mark.
_FOOTER = struct.Struct("<Q8s")
_ANNEX_MARK = b"\x89bnannex"
_NUMBER = np.dtype("<f8")


def dump_model(model: Model) -> bytes:
    """Equal models give equal bytes."""
    arrays: list[Floats] = []
    annexed_arrays: list[tuple[dict[str, Any], Floats]] = []

    def set_aside(array: Floats) -> tuple[int, ...]:
        arrays.append(array)
        return array.shape

    def set_aside_for_annex(array: Floats) -> dict[str, Any]:
        place = {"shape": array.shape}
        annexed_arrays.append((place, array))
        return place

    annex = Annex({}, set_aside_for_annex)
    text = _padded(to_document(model, set_aside, brief=True, annex=annex))
    # Each array of the annex says where it starts, so that a reader can pass over the others.
    start = sum(array.size for array in arrays)
    for place, array in annexed_arrays:
        place["start"] = start
        start += array.size
        arrays.append(array)
    parts: list[bytes | memoryview] = [text, np.concatenate(arrays, axis=None, dtype=_NUMBER).data]
    if annex.values:
        annex_text = _padded(annex.values)
        parts += [annex_text, _FOOTER.pack(len(annex_text), _ANNEX_MARK)]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([_HEADER.pack(MAGIC, FORMAT_VERSION, checksum, len(text)), *parts])


def load_model(data: bytes) -> Model:
    """Runs no code and trusts nothing. The model's arrays are read-only views of `data`."""
    if len(data) < _HEADER.size or not data.startswith(MAGIC):
        raise BnserveError("This is not a stored bnserve model.")
    _, version, checksum, length = _HEADER.unpack_from(data)
    check_version(version)
    body = memoryview(data)[_HEADER.size :]
    if zlib.crc32(body) != checksum or length > len(body) or (len(body) - length) % _NUMBER.itemsize:
        raise BnserveError("The stored model is damaged or cut short: it does not match its checksum.")
    arrays = _Arrays(np.frombuffer(body[length:], _NUMBER))
    document = upgrade(_parsed(body[:length]), version)
    model = from_document(Model, document, arrays.take_next, Annex(_annex_of(body[length:]), arrays.take_at))
    with np.errstate(all="ignore"):
        check_model(model)
    return model


def _padded(document: Any) -> bytes:
    """Padded, so that the numbers are aligned and can be used where they lie."""
    text = to_json(document)
    return text + b" " * (-len(text) % _NUMBER.itemsize)


def _parsed(text: memoryview) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise BnserveError(f"The stored model is damaged: {error}.") from None


def _annex_of(tail: memoryview) -> dict[str, list[Any]]:
    end = len(tail) - _FOOTER.size
    length, mark = _FOOTER.unpack_from(tail, end) if end >= 0 else (0, b"")
    if mark != _ANNEX_MARK:
        return {}
    values = _parsed(tail[max(end - length, 0) : end])
    if type(values) is not dict or not all(type(each) is list for each in values.values()):
        raise BnserveError("The stored model is damaged: its annex is not an object of lists.")
    return values


class _Arrays:
    """Hands out arrays of the file's numbers. A shape that the bytes do not cover allocates nothing."""

    def __init__(self, numbers: Floats) -> None:
        self.numbers = numbers
        self.start = 0

    def take_next(self, shape: Any) -> Floats:
        array = self.take_at({"start": self.start, "shape": shape})
        self.start += array.size
        return array

    def take_at(self, place: Any) -> Floats:
        if type(place) is not dict:
            raise Mismatch("expected the place of an array.")
        start, shape = place.get("start", -1), place.get("shape", 0)
        is_shape = type(shape) is list and all(type(length) is int and length > 0 for length in shape)
        if not (is_shape and len(shape) <= MAX_PARENTS + 1 and type(start) is int and start >= 0):
            raise Mismatch("expected the shape of an array.")
        end = start + math.prod(shape)
        if end > len(self.numbers):
            raise Mismatch("the array is larger than the file.")
        return self.numbers[start:end].reshape(shape)
