"""Lists of probabilities, from and to text."""

import re
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import orjson

from bnserve.core.kernels import Floats
from bnserve.core.limits import MAX_TABLE_CELLS
from bnserve.errors import quote
from bnserve.formats.syntax.scanner import error_at

_ROWS_AT_ONCE = 10_000
_CHUNK = re.compile(r".{1,1000000}\S*", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?")
_NUMBER_CHARACTERS = b"0123456789.eE+-, \t\n"


def read_numbers(text: str, line: int, most: int = MAX_TABLE_CELLS) -> Floats:
    """The numbers in `text`, which starts on `line` and has white space between them. Stops past `most`."""
    chunks = [np.empty(0)]
    for chunk in _read_chunks(text, line):
        chunks.append(chunk)
        if sum(map(len, chunks)) > most:
            break
    return np.concatenate(chunks)


def _read_chunks(text: str, line: int) -> Iterator[Floats]:
    for chunk in _CHUNK.finditer(text):
        words = chunk[0].split()
        numbers = read_json_numbers(",".join(words))
        if numbers is not None and len(numbers) == len(words):
            yield numbers
        elif all(map(_NUMBER.fullmatch, words)):
            yield np.array(words, dtype=np.float64)
        else:
            bad = next(word for word in re.finditer(r"\S+", chunk[0]) if not _NUMBER.fullmatch(word[0]))
            line += text.count("\n", 0, chunk.start() + bad.start())
            raise error_at(line, f"{quote(bad[0])} is not a number.")


def read_json_numbers(text: str) -> Floats | None:
    """Several times faster than `float`, but it needs commas between, and takes no `.5`, `1.` or `+1`."""
    listed = text.encode()
    if not listed.translate(None, _NUMBER_CHARACTERS):
        with suppress(orjson.JSONDecodeError):
            return np.array(orjson.loads(b"[%b]" % listed), dtype=np.float64)
    return None


def write_numbers(table: Floats) -> str:
    """Nested as `[[0.1,0.9],[0.5,0.5]]`, each number as short as it can be and still read back exactly."""
    return orjson.dumps(np.ascontiguousarray(table), option=orjson.OPT_SERIALIZE_NUMPY).decode()


def write_rows(table: Floats, separator: str) -> Iterator[str]:
    rows = table.reshape(-1, table.shape[-1])
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        text = write_numbers(rows[start : start + _ROWS_AT_ONCE])
        yield from text[2:-2].replace("],[", "\n").replace(",", separator).split("\n")
