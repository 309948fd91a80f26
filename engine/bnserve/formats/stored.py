"""The stored form of a model: a short header, a JSON document, and every array's raw numbers."""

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
    Mismatch,
    check_version,
    from_document,
    to_document,
    to_json,
)

__all__ = ["FORMAT_VERSION", "MAGIC", "dump_model", "load_model"]

MAGIC = b"\x89bnserve"

# The magic bytes, the version, a CRC-32 of all that follows the header, and the document's length.
_HEADER = struct.Struct("<8sIIQ")
_NUMBER = np.dtype("<f8")


def dump_model(model: Model) -> bytes:
    """Equal models give equal bytes."""
    arrays = []

    def set_aside(array: Floats) -> tuple[int, ...]:
        arrays.append(np.ascontiguousarray(array, _NUMBER))
        return array.shape

    text = to_json(to_document(model, set_aside))
    # Padded, so that the numbers are aligned and can be used where they lie.
    text += b" " * (-len(text) % _NUMBER.itemsize)
    numbers = np.concatenate(arrays, axis=None).data
    checksum = zlib.crc32(numbers, zlib.crc32(text))
    return b"".join([_HEADER.pack(MAGIC, FORMAT_VERSION, checksum, len(text)), text, numbers])


def load_model(data: bytes) -> Model:
    """Runs no code and trusts nothing. The model's arrays are read-only views of `data`."""
    if len(data) < _HEADER.size or not data.startswith(MAGIC):
        raise BnserveError("This is not a stored bnserve model.")
    _, version, checksum, length = _HEADER.unpack_from(data)
    check_version(version)
    body = memoryview(data)[_HEADER.size :]
    if zlib.crc32(body) != checksum or length > len(body) or (len(body) - length) % _NUMBER.itemsize:
        raise BnserveError("The stored model is damaged or cut short: it does not match its checksum.")
    try:
        document = orjson.loads(body[:length])
    except orjson.JSONDecodeError as error:
        raise BnserveError(f"The stored model is damaged: {error}.") from None
    model = from_document(Model, document, _Arrays(np.frombuffer(body[length:], _NUMBER)).take)
    with np.errstate(all="ignore"):
        check_model(model)
    return model


class _Arrays:
    """Hands out the numbers in order. A shape that the bytes do not cover allocates nothing."""

    def __init__(self, numbers: Floats) -> None:
        self.numbers = numbers
        self.start = 0

    def take(self, shape: Any) -> Floats:
        if not (
            type(shape) is list
            and len(shape) <= MAX_PARENTS + 1
            and set(map(type, shape)) == {int}
            and min(shape) > 0
        ):
            raise Mismatch("expected the shape of an array.")
        start, self.start = self.start, self.start + math.prod(shape)
        if self.start > len(self.numbers):
            raise Mismatch("the array is larger than the file.")
        return self.numbers[start : self.start].reshape(shape)
