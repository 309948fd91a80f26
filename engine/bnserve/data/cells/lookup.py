"""The loops over every cell of a column: translating codes, binning numbers and indexing text."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from bnserve.core.kernels import Flags, Floats, Ints, kernel

Shorts = NDArray[np.int16]
Words = NDArray[np.uint64]

MOST_INDEXED = 4_096

_LARGE_STRING = pa.large_string()
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)


def translate(codes: NDArray[Any], table: NDArray[Any]) -> Shorts:
    """`table[codes]`, where a code outside the table, such as -1, takes the last entry."""
    out = np.empty(len(codes), np.int16)
    translate_into(codes, table, out)
    return out


def translate_into(codes: NDArray[Any], table: NDArray[Any], out: Shorts) -> int:
    """As `translate`. Gives the least entry that was taken, or 0 if none is below that."""
    if len(table) == 0 or codes.dtype.kind != "i" or out.shape != codes.shape:
        raise ValueError("Translating needs signed codes, a table, and a place for each code.")
    return _translate(_frozen(codes), _frozen(table, np.int16), out)


def narrowed(numbers: NDArray[Any]) -> NDArray[Any]:
    """The same array in a byte a cell, if it holds 64-bit integers from 0 to 127, as columns of codes do."""
    if numbers.dtype != np.int64 or not numbers.flags.forc:
        return numbers
    small = np.empty_like(numbers, np.int8)
    return small if 0 <= _narrow(_frozen(numbers.ravel("K")), small.ravel("K")) < 128 else numbers


def bin_numbers(numbers: NDArray[Any], cuts: Floats, gap: int, out: Shorts | None = None) -> Shorts:
    """How many of the rising `cuts` lie below each number; `gap` for NaN."""
    out = np.empty(len(numbers), np.int16) if out is None else out
    if out.shape != numbers.shape:
        raise ValueError("The output needs one place for each value.")
    _bin(_frozen(numbers, np.float64), _frozen(cuts, np.float64), gap, out)
    return out


def index_texts(texts: pa.Array, most: int) -> tuple[Shorts, Ints] | None:
    """Each string's code and each code's first row, or None past `most` codes. A null counts as "".

    On the short strings of a categorical column this is several times as fast as Arrow's own encoding.
    """
    if not len(texts):
        return np.empty(0, np.int16), np.empty(0, np.int64)
    offsets, padded = _bytes_of(texts)
    if texts.null_count and np.diff(offsets)[texts.is_null().to_numpy(zero_copy_only=False)].any():
        return index_texts(texts.fill_null(""), most)
    # The eight bytes from each position on, as one number.
    words: Words = np.ndarray(len(padded) - 8, "<u8", padded, strides=1)
    codes, firsts = np.empty(len(texts), np.int16), np.empty(min(most, len(texts), MOST_INDEXED), np.int64)
    count = _index(offsets, words, codes, firsts)
    return None if count < 0 else (codes, firsts[:count])


def start_like_codes(texts: pa.Array) -> Flags:
    """Marks each string that starts with a space, or with a zero and a digit; and a few others."""
    offsets, padded = _bytes_of(texts)
    first, second = padded.take(offsets[:-1]), padded[1:].take(offsets[:-1])
    return np.asarray((first <= ord(" ")) | ((first == ord("0")) & (second >= ord("0"))))


def warm_up() -> None:
    """Compile or load every form of the kernels."""
    for dtype in (np.int8, np.int16, np.int32, np.int64):
        translate(np.zeros(1, dtype), np.zeros(1))
    narrowed(np.zeros(1, np.int64))
    bin_numbers(np.zeros(1), np.zeros(1), -1)
    index_texts(pa.array(["a"]), 1)


def _bytes_of(texts: pa.Array) -> tuple[Ints, NDArray[np.uint8]]:
    """Where each string starts, and the last ends, in their bytes. Those go on for a little past the end."""
    _, offset_bytes, data = texts.buffers()
    offset_type = np.int64 if texts.type == _LARGE_STRING else np.int32
    offsets = np.frombuffer(offset_bytes, offset_type)[texts.offset : texts.offset + len(texts) + 1]
    start, size = offsets.item(0), offsets.item(-1) - offsets.item(0)
    padded = np.empty(size + 16, np.uint8)
    padded[:size] = np.frombuffer(data or b"", np.uint8, size, start)
    return np.subtract(offsets, start, dtype=np.int64), padded


def _frozen(array: NDArray[Any], dtype: type | None = None) -> NDArray[Any]:
    # numba would compile read-only, writable and strided arrays apart.
    array = np.ascontiguousarray(array, dtype)
    if array.flags.writeable:
        array = array.view()
        array.setflags(write=False)
    return array


@kernel
def _translate(codes: NDArray[Any], table: Shorts, out: Shorts) -> int:
    last, least = np.uint64(len(table) - 1), np.int16(0)
    for row in range(len(codes)):
        out[row] = table[min(np.uint64(np.int64(codes[row])), last)]
    for row in range(len(out)):
        least = min(least, out[row])
    return int(least)


@kernel
def _narrow(numbers: Ints, small: NDArray[np.int8]) -> int:
    """Gives every bit that some number has. numpy would need three passes, each of them slower."""
    bits = 0
    for cell in range(len(numbers)):
        bits |= numbers[cell]
        small[cell] = numbers[cell]
    return bits


@kernel
def _bin(numbers: Floats, cuts: Floats, gap: int, out: Shorts) -> None:
    # The cuts are laid out as a heap, which is searched with no branch to mispredict.
    size = 1
    while size <= len(cuts):
        size *= 2
    heap = np.empty(size)
    node, step = 1, size
    while step > 1:
        for cut in range(step // 2 - 1, size, step):
            heap[node] = cuts[cut] if cut < len(cuts) else np.inf
            node += 1
        step //= 2
    leaves = np.uint64(size)
    for row in range(len(numbers)):
        number, at = numbers[row], np.uint64(1)
        while at < leaves:
            at = at + at + np.uint64(heap[at] < number)
        out[row] = gap if np.isnan(number) else np.int64(at - leaves)


@kernel
def _index(offsets: Ints, words: Words, codes: Shorts, firsts: Ints) -> int:
    bits = 8
    while 1 << bits < 4 * len(firsts):
        bits += 1
    slots = np.zeros(1 << bits, np.int16)
    hashes, lengths, count = np.empty(len(firsts), np.uint64), np.empty(len(firsts), np.int64), 0
    for row in range(len(codes)):
        start = offsets[row]
        length = offsets[row + 1] - start
        # Up to eight bytes, strings of one length have the same hash only if they are equal.
        mixed = ((words[np.uint64(start)] & _FIRST_BYTES[np.uint64(min(length, 8))]) + np.uint64(1)) * _MIXER
        for at in range(8, length, 8):
            mixed = (mixed + (words[start + at] & _FIRST_BYTES[min(length - at, 8)])) * _MIXER
        slot = mixed >> np.uint64(64 - bits)
        while slots[slot]:
            code = np.uint64(slots[slot] - 1)
            same = hashes[code] == mixed and lengths[code] == length
            for at in range(8, length if same else 0, 8):
                differing = words[start + at] ^ words[offsets[firsts[code]] + at]
                same = same and not differing & _FIRST_BYTES[min(length - at, 8)]
            if same:
                break
            slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
        if not slots[slot]:
            if count == len(firsts):
                return -1
            firsts[count], hashes[count], lengths[count] = row, mixed, length
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - 1
    return count
