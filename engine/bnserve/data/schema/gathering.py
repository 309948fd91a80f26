"""Turns blocks of rows into whole columns, one at a time, without holding the table in memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
import pyarrow as pa

from bnserve.core.notices import Notice
from bnserve.data.blocks import Block, Style, columns_of
from bnserve.data.cells.converting import declared_states, from_any
from bnserve.data.cells.scanning import MOST_INDEXED, index_texts
from bnserve.data.cells.vectors import Indexed, Numbers, Texts, Vector, holds_only_text, narrowest
from bnserve.data.files.content import Source
from bnserve.data.files.formats import TableFile, open_table
from bnserve.data.files.opened import ReadRequest
from bnserve.data.limits import MIB, check_shape
from bnserve.data.options import ReadOptions
from bnserve.errors import BnserveError, quote_all

_HELD_BYTES = 32 * MIB
_ALWAYS_INDEXED = 32
_WIDE = 100


class _Scratch:
    """Keeps arrays in memory while there is `room`, and then in a file."""

    def __init__(self, file: IO[bytes], room: int) -> None:
        self._file, self._room = file, room

    def put(self, vector: Vector) -> Callable[[], Vector]:
        """Gives the function that reads the vector back."""
        if isinstance(vector, Texts):
            # A slice would keep all the columns of its block alive.
            texts = self._put(pa.concat_arrays([vector.whole()]))
            return lambda: Texts(pa.chunked_array([texts()]))
        if isinstance(vector, Indexed):
            values, codes = vector.values, self._put(vector.codes.astype(narrowest(len(vector.values))))
            return lambda: Indexed(np.asarray(codes()), values)
        dates, numbers = vector.dates, self._put(vector.values)
        return lambda: Numbers(np.asarray(numbers()), dates)

    def _put(self, array: Any) -> Callable[[], Any]:
        self._room -= array.nbytes
        if self._room >= 0:
            return lambda: array
        batch = pa.record_batch([array], [""])
        schema, start, size = batch.schema, self._file.tell(), self._file.write(batch.serialize())

        def read() -> pa.Array:
            self._file.seek(start)
            return pa.ipc.read_record_batch(pa.py_buffer(self._file.read(size)), schema).column(0)

        return read


@dataclass(eq=False)
class _Pieces:
    """One column's blocks, each with its first row. Texts share one list of `values` while they repeat."""

    stored: list[tuple[int, Callable[[], Vector]]] = field(default_factory=list)
    values: list[str] = field(default_factory=list)
    known: pa.Array | None = None
    varied: bool = False

    def compact(self, vector: Vector) -> Vector:
        if not isinstance(vector, Texts) or self.varied:
            return vector
        # With the known values in front, each keeps its code from block to block.
        texts, count = vector.whole(), len(self.values)
        texts = texts if self.known is None else pa.concat_arrays([self.known.cast(texts.type), texts])
        found = index_texts(texts, MOST_INDEXED if count else max(len(texts) // 8, _ALWAYS_INDEXED))
        if found is None:
            self.varied = True
            return vector
        codes, firsts = found
        if len(firsts) > count:
            self.known = texts.take(firsts)
            self.values += [text or "" for text in self.known[count:].to_pylist()]
        return Indexed(codes[count:], self.values)


class Gathered:
    """The columns of one or more files. `typed`, `nominal` and `captions` are as in `Opened`."""

    def __init__(self, scratch: _Scratch) -> None:
        self.rows = 0
        self.style = Style()
        self.typed = True
        self.nominal: dict[str, dict[Any, None]] = {}
        self.captions: dict[str, str] = {}
        self.warnings: list[Notice] = []
        self._scratch, self._last = scratch, dict[str, Any]()
        self._columns: dict[str, _Pieces] = {}

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def column(self, name: str) -> Vector:
        vectors, done = list[Vector](), 0
        for start, read in self._columns[name].stored:
            vectors += [*_nulls(start - done), read()]
            done = start + len(vectors[-1])
        if name in self._last:
            last = self._columns[name].compact(from_any(self._last[name]))
            return concatenate([*vectors, *_nulls(self.rows - len(last) - done), last])
        return concatenate([*vectors, *_nulls(self.rows - done)])

    def wide_block(self) -> list[pa.Array] | None:
        """The columns, if they are many and all came as arrays in one block."""
        columns = list(self._last.values())
        is_whole = len(columns) > _WIDE and len(columns[0]) == self.rows
        return columns if is_whole and isinstance(columns[0], pa.Array) else None

    def add_file(self, file: TableFile) -> Iterator[float]:
        """Yields the share of the file that is done, after each block."""
        before, seen = self.names, set[str]()
        self.style = _joint_style(self.style, file.style) if before else file.style
        self.typed &= file.opened.typed
        self.nominal = {
            name: dict.fromkeys(states) for name, states in file.opened.nominal.items()
        } | self.nominal
        self.captions |= file.opened.captions
        for block in file.blocks():
            seen.update(self._add_block(block))
            yield block.progress
        if before and (differing := sorted(seen.symmetric_difference(before))):
            raise BnserveError(f"The files need the same columns, but only some have {quote_all(differing)}.")

    def _add_block(self, block: Block) -> list[str]:
        """A block is stored only when the next one comes, as most tables have no next."""
        for name, cells in self._last.items():
            pieces = self._columns[name]
            pieces.stored.append((self.rows - len(cells), self._scratch.put(pieces.compact(from_any(cells)))))
        self._last = dict(columns_of(block.rows))
        self._columns.update((name, _Pieces()) for name in self._last if name not in self._columns)
        for name in self.nominal.keys() & self._last.keys():
            self.nominal[name] |= dict.fromkeys(declared_states(self._last[name]) or ())
        self.rows += len(block)
        self.warnings += block.warnings
        check_shape(self.rows, len(self._columns))
        return list(self._last)


@contextmanager
def gather(
    sources: Sequence[tuple[Source, ReadOptions]],
    max_bytes: int,
    on_names: Callable[[Sequence[str]], None],
    on_progress: Callable[[float], None] = lambda share: None,
    held_bytes: int | None = None,
) -> Iterator[Gathered]:
    """`on_names` hears the columns' names as soon as they are known, so that it can refuse early."""
    with SpooledTemporaryFile(1) as scratch:
        table = Gathered(_Scratch(scratch, held_bytes or _HELD_BYTES))
        for done, (source, options) in enumerate(sources):
            with open_table(source, ReadRequest(options), max_bytes) as file:
                if file.opened.names is not None and not done:
                    on_names(file.opened.names)
                for share in table.add_file(file):
                    on_progress((done + share) / len(sources))
        on_names(table.names)
        yield table


def _nulls(count: int) -> list[Indexed]:
    """JSON rows may lack a column for whole blocks."""
    return [Indexed(np.full(count, -1, np.int8), ())] if count else []


def _joint_style(first: Style, second: Style) -> Style:
    if (first.missing_values, first.date_order) != (second.missing_values, second.date_order):
        raise BnserveError("Files that are read together need the same `missing_values` and `date_order`.")
    differ = None not in (first.decimal, second.decimal) and first.decimal != second.decimal
    return replace(first, decimal="either" if differ else first.decimal or second.decimal)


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
        chunks = [chunk for vector in vectors for chunk in _text_chunks(vector)]
        mixed = len({chunk.type for chunk in chunks}) > 1
        return Texts(
            pa.chunked_array([chunk.cast(pa.large_string()) for chunk in chunks] if mixed else chunks)
        )
    return _merged([vector.indexed() for vector in vectors])


def _text_chunks(vector: Vector) -> list[pa.Array]:
    if isinstance(vector, Texts):
        return vector.array.chunks  # type: ignore[no-any-return]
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
    codes = [np.array([*table, -1], dtype)[part.codes] for part, table in zip(parts, tables, strict=True)]
    return Indexed(np.concatenate(codes), [value for _, value in positions])
