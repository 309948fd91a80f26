"""The loops over every byte of text: cutting lines into cells, indexing cells, and reading plain numbers.

Arrow can do each, but with it a CSV file takes twice as long as in pandas. These take only the regular cases.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bnserve.core.kernels import Codes, Fields, Floats, Ints, kernel

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]

MOST_INDEXED = 4_096
# The shapes of a cell: nothing, 0, 12, 1.5, 1,5, 1.234, 1,234, 007, and anything else.
EMPTY, ZERO, WHOLE, POINT, COMMA, GROUPED_BY_POINT, GROUPED_BY_COMMA, CODE, OTHER = range(9)

_LARGE_STRING = pa.large_string()
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
_ROWS_A_TILE = 32  # so few rows stay in the cache while their columns are visited
_HASH, _LENGTH, _START, _ROW, _CODE = range(5)
_EXACT_DIGITS = 15
_POWERS = 10.0 ** np.arange(_EXACT_DIGITS + 1)
_LINE_FEED, _SPACE, _PLUS, _COMMA, _MINUS, _POINT, _ZERO, _NINE, _E, _N, _A = b"\n +,-.09eNA"


def cut_cells(text: bytes, separator: str, quote: str, bare_gaps: bool) -> list[pa.Array] | None:
    """The columns of whole lines, with nulls for empty cells and, with `bare_gaps`, for an unquoted NA.

    None unless each line is a row, all are as wide, and every quote is as RFC 4180 has it.
    """
    data, starts = pooled_array(len(text) + 8, np.uint8), pooled_array(len(text) + 2, np.uint32)
    data[:-8], starts[0] = np.frombuffer(text, np.uint8), 0
    cells, rows, quotes = _find_starts(data[:-8], ord(separator), ord(quote), starts)
    width = cells // max(rows, 1)
    if (
        not cells
        or cells != rows * width
        or (data[starts[width : cells + 1 : width] - 1] != _LINE_FEED).any()
    ):
        return None
    out, offsets = pooled_array(len(text) + 8 * width, np.uint8), pooled_array(width * (rows + 1), np.int32)
    arguments = (
        data,
        _words(data),
        starts,
        ord(quote),
        bare_gaps,
        out,
        _words(out),
        offsets.reshape(width, -1),
    )
    if _copy_columns(*arguments, False) != quotes and _copy_columns(*arguments, True) < 0:
        return None
    # One array holds all the columns, with a spare cell after each.
    filled = np.packbits(offsets[1:] != offsets[:-1], bitorder="little")
    whole = pa.Array.from_buffers(
        pa.string(), len(offsets) - 1, list(map(pa.py_buffer, (filled, offsets, out)))
    )
    return [whole.slice(start, rows) for start in range(0, len(offsets), rows + 1)]


def take_texts(texts: pa.Array, codes: Codes) -> pa.Array:
    """As Arrow's `take`, in a third of its time. A code of -1 gives a null, and so does an empty string."""
    starts, data = _bytes_of(texts)
    lengths, offsets = np.append(np.diff(starts), 0), pooled_array(len(codes) + 1, np.int64)
    codes = codes.astype(np.int32)
    out = pooled_array(_add_up(lengths, codes, offsets) + 8, np.uint8)
    _copy_texts(starts, _words(data), codes, offsets, _words(out))
    filled = np.packbits(offsets[1:] != offsets[:-1], bitorder="little")
    return pa.Array.from_buffers(_LARGE_STRING, len(codes), list(map(pa.py_buffer, (filled, offsets, out))))


class _Table(NamedTuple):
    """A hash table of texts. A slot has an entry's place plus one, and the texts' bytes are in `words`."""

    slots: NDArray[np.int16]
    entries: Ints  # [entry, field]
    words: Words


class Vocabulary:
    """Some texts with their codes, to read whole columns that have no others. A null counts as ""."""

    def __init__(self, codes: Mapping[str, int]) -> None:
        _, table, self._count = _indexed(pa.array(list(codes), pa.string()), len(codes))
        table.entries[:, _CODE] = list(codes.values())
        self._table = tuple(table)

    def read(self, texts: pa.Array, out: NDArray[np.int16]) -> bool:
        """Fills in the codes. False if a text is unknown."""
        if len(out) != len(texts):
            raise ValueError("The output needs one place for each text.")
        offsets, data = _bytes_of(texts)
        return _index(offsets, _words(data), self._table, self._count, out) >= 0


def index_texts(texts: pa.Array, most: int) -> tuple[NDArray[np.int16], Ints] | None:
    """Each string's code and each code's first row, or None past `most` codes. A null counts as ""."""
    codes, table, count = _indexed(texts, min(most, len(texts), MOST_INDEXED))
    return None if count < 0 else (codes, table.entries[:count, _ROW])


def _indexed(texts: pa.Array, room: int) -> tuple[NDArray[np.int16], _Table, int]:
    offsets, data = _bytes_of(texts)
    slots, codes = np.zeros(4 << max(room - 1, 63).bit_length(), np.int16), np.empty(len(texts), np.int16)
    table = _Table(slots, np.empty((room, 5), np.int64), _words(data))
    return codes, table, _index(offsets, table.words, tuple(table), 0, codes)


def scan_numbers(chunks: Sequence[pa.Array]) -> tuple[Floats, Bytes, NDArray[np.int8]]:
    """Each string's number if its mark is a decimal one, its shape, and its decimal places.

    The places count as negative where there are several and the last is a zero, as in 250.00.
    """
    count, done = sum(map(len, chunks)), 0
    found = pooled_array(count, np.float64), pooled_array(count, np.uint8), pooled_array(count, np.int8)
    for texts in chunks:
        numbers, shapes, places = (each[done : done + len(texts)] for each in found)
        done += len(texts)
        if _scan(*_bytes_of(texts), numbers, shapes, places):
            long = np.isinf(numbers)
            written = pc.replace_substring(pc.ascii_trim_whitespace(texts.filter(long)), ",", ".")
            numbers[long] = written.cast(pa.float64()).to_numpy()
    return found


def warm_up() -> None:
    cut_cells(b"1\n", ",", '"', False)
    column = pa.array(["1"])
    index_texts(column, 1)
    scan_numbers([column])


def pooled_array(count: int, dtype: Any) -> NDArray[Any]:
    """Arrow's allocator reuses large blocks, where numpy would ask the system for new pages each time."""
    return np.frombuffer(pa.allocate_buffer(count * np.dtype(dtype).itemsize), dtype)


def _bytes_of(texts: pa.Array) -> tuple[Ints, Bytes]:
    """Where each string starts, and the last ends, in their bytes. Those go on for a little past the end."""
    if not len(texts):
        return np.zeros(1, np.int64), np.zeros(16, np.uint8)
    texts = texts.fill_null("") if texts.null_count else texts
    _, offset_bytes, data = texts.buffers()
    offset_type = np.int64 if isinstance(texts, pa.LargeStringArray) else np.int32
    offsets = np.frombuffer(offset_bytes, offset_type)[texts.offset : texts.offset + len(texts) + 1]
    start, size = offsets.item(0), offsets.item(-1) - offsets.item(0)
    if data is not None and data.is_mutable and data.size >= start + size + 8:
        return offsets.astype(np.int64), np.frombuffer(data, np.uint8)
    padded = np.empty(size + 16, np.uint8) if size < 2**16 else pooled_array(size + 16, np.uint8)
    padded[:size] = np.frombuffer(data or b"", np.uint8, size, start)
    return np.subtract(offsets, start, dtype=np.int64), padded


def _words(data: Bytes) -> Words:
    """The eight bytes from each position on, as one number."""
    return np.ndarray(len(data) - 7, "<u8", data, strides=1)


@kernel
def _find_starts(data: Bytes, separator: int, quote: int, starts: NDArray[np.uint32]) -> tuple[int, int, int]:
    """Counts cells, lines and quotes. It always writes, and moves on past a cell's end, to spare a branch."""
    cell, lines, quotes = np.uint64(1), 0, 0
    for at in range(len(data)):
        lines += data[at] == _LINE_FEED
        quotes += data[at] == quote
    if not quotes:
        for at in range(len(data)):
            starts[cell] = at + 1
            cell += np.uint64((data[at] == separator) | (data[at] == _LINE_FEED))
    outside = True
    for at in range(len(data) if quotes else 0):
        outside ^= data[at] == quote
        starts[cell] = at + 1
        cell += np.uint64(((data[at] == separator) | (data[at] == _LINE_FEED)) & outside)
    return np.int64(cell) - 1, lines, quotes  # type: ignore[return-value]


@kernel
def _copy_columns(
    data: Bytes, words: Words, starts: Any, quote: int, bare_gaps: bool,
    out: Bytes, out_words: Words, offsets: Any, inner_quotes: bool,
) -> int:  # fmt: skip
    """Copies each cell to its column, less its outer quotes. Counts those; -1 means a bad one.

    `offsets[column, row]` is where a cell starts in `out`. Copying goes eight bytes at a time.
    """
    width, rows, outer = offsets.shape[0], offsets.shape[1] - 1, 0
    ends = np.zeros(width + 1, np.int64)
    for row in range(rows):
        line = starts[row * width :]
        for column in range(width):
            ends[column + 1] += np.int64(line[column + 1]) - line[column]
    for column in range(width):
        offsets[column, 0] = ends[column]
        ends[column + 1] += ends[column] + 8
    for first in range(0, rows, _ROWS_A_TILE):
        for column in range(width):
            size, column_offsets = ends[column], offsets[column]
            for row in range(first, min(first + _ROWS_A_TILE, rows)):
                cell = row * width + column
                start, end = np.int64(starts[np.uint64(cell)]), np.int64(starts[np.uint64(cell + 1)]) - 1
                quoted = data[np.uint64(start)] == quote
                if quoted:
                    if data[end - 1] != quote:
                        return -1
                    start, end, outer = start + 1, end - 1, outer + 2
                elif bare_gaps and end - start == 2 and data[start] == _N and data[start + 1] == _A:
                    end = start
                while inner_quotes and start < end:
                    doubled = data[start] == quote
                    if doubled and not (quoted and start + 1 < end and data[start + 1] == quote):
                        return -1
                    out[size] = data[start]
                    size, start = size + 1, start + 1 + doubled
                out_words[np.uint64(size)] = words[np.uint64(start)]
                for done in range(8, end - start, 8):
                    out_words[size + done] = words[start + done]
                size += int(end - start)
                column_offsets[np.uint64(row + 1)] = size
            ends[column] = size
    return outer


@kernel
def _add_up(lengths: Ints, codes: Codes, offsets: Ints) -> int:
    size = offsets[0] = 0
    for row in range(len(codes)):
        size += lengths[codes[row]]
        offsets[row + 1] = size
    return size


@kernel
def _copy_texts(starts: Ints, words: Words, codes: Codes, offsets: Ints, out_words: Words) -> None:
    for row in range(len(codes)):
        start, to = starts[codes[row]], offsets[row]
        out_words[np.uint64(to)] = words[np.uint64(start)]
        for done in range(8, offsets[row + 1] - to, 8):
            out_words[to + done] = words[start + done]


@kernel
def _scan(offsets: Ints, data: Bytes, numbers: Floats, shapes: Bytes, places: Any) -> bool:
    """Up to 15 digits over a power of ten are exact (Clinger, 1990). Says if it left any longer as inf."""
    any_long = False
    for row in range(len(numbers)):
        at, end = offsets[row], offsets[row + 1]
        while at < end and data[np.uint64(at)] == _SPACE:
            at += 1
        while at < end and data[np.uint64(end - 1)] == _SPACE:
            end -= 1
        first, empty = data[np.uint64(at)], at == end
        signed = (first == _MINUS) | (first == _PLUS)
        start = at = at + signed
        whole, mark, marked_at = 0, 0, end
        while at < end:
            byte = data[np.uint64(at)]
            if _ZERO <= byte <= _NINE:
                whole = whole * 10 + (byte - _ZERO)
            elif not mark and (byte == _POINT or byte == _COMMA):  # noqa: SIM109
                mark, marked_at = byte, at
            else:
                break
            at += 1
        before, after = min(marked_at, at) - start, max(at - marked_at - 1, 0)
        power = end - at - 1 if at < end and data[at] | 32 == _E else 0
        signed_power = power > 1 and (data[at + 1] == _MINUS or data[at + 1] == _PLUS)
        plain = 0 < before + after < 40 and (at == end or 0 < power - signed_power <= 3)
        for digit in range(at + 1 + signed_power, end if plain else 0):
            plain = plain and _ZERO <= data[digit] <= _NINE
        padded = data[np.uint64(start)] == _ZERO
        too_long = power == 3 and not signed_power if power else before > 16
        if not plain or (mark == _COMMA and not after):
            shape = EMPTY if empty else OTHER
        elif (not signed) & ((padded & (before > 1)) | ((mark == 0) & too_long)):
            shape = CODE
        elif not mark:
            shape = WHOLE if whole else ZERO
        elif (after == 3) & (before > 0) & (before <= 3) & (not padded) & (power == 0):
            shape = GROUPED_BY_POINT if mark == _POINT else GROUPED_BY_COMMA
        else:
            shape = POINT if mark == _POINT else COMMA
        shapes[row], places[row] = shape, -after if after > 1 and data[np.uint64(at - 1)] == _ZERO else after
        if shape == EMPTY or shape == OTHER:  # noqa: SIM109
            numbers[row] = np.nan
        elif power or before + after > _EXACT_DIGITS:
            numbers[row], any_long = np.inf, True
        else:
            numbers[row] = whole / _POWERS[np.uint64(after)] * (1 - 2 * (first == _MINUS))
    return any_long


@kernel
def _index(offsets: Ints, words: Words, fields: Fields, count: int, codes: NDArray[np.int16]) -> int:
    """Looks texts up, with linear probing and eight bytes at a time, in a table that has `count` of them.

    New ones are added while there is room. Gives the count after that, or -1.
    """
    table, bits = _Table(*fields), 1
    while 1 << bits < len(table.slots):
        bits += 1
    slots, entries = table.slots, table.entries
    for row in range(len(codes)):
        start = offsets[row]
        length = offsets[row + 1] - start
        # Up to eight bytes, strings of one length have the same hash only if they are equal.
        mixed = ((words[np.uint64(start)] & _FIRST_BYTES[np.uint64(min(length, 8))]) + np.uint64(1)) * _MIXER
        for at in range(8, length, 8):
            mixed = (mixed + (words[start + at] & _FIRST_BYTES[min(length - at, 8)])) * _MIXER
        slot = mixed >> np.uint64(64 - bits)
        while slots[slot]:
            place = np.uint64(slots[slot] - 1)
            same = entries[place, _HASH] == np.int64(mixed) and entries[place, _LENGTH] == length
            for at in range(8, length if same else 0, 8):
                differing = words[start + at] ^ table.words[entries[place, _START] + at]
                same = same and not differing & _FIRST_BYTES[min(length - at, 8)]
            if same:
                break
            slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
        if not slots[slot]:
            if count == len(entries):
                return -1
            entry = entries[count]
            entry[_HASH], entry[_LENGTH], entry[_START], entry[_ROW], entry[_CODE] = (
                mixed,
                length,
                start,
                row,
                count,
            )
            count += 1
            slots[slot] = count
        codes[row] = entries[np.uint64(slots[slot] - 1), _CODE]
    return count
