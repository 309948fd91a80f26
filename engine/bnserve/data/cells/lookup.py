"""The loops over every cell of a column: translating codes and binning numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bnserve.core.kernels import Floats, Ints, kernel
from bnserve.data.cells import scanning

Shorts = NDArray[np.int16]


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


def warm_up() -> None:
    """Compile or load every form of the kernels."""
    for dtype in (np.int8, np.int16, np.int32, np.int64):
        translate(np.zeros(1, dtype), np.zeros(1))
    narrowed(np.zeros(1, np.int64))
    bin_numbers(np.zeros(1), np.zeros(1), -1)
    scanning.warm_up()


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
