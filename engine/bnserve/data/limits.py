"""Limits on a table. Each is checked as the file is read, so a refusal does not wait for its end."""

from bnserve.core.allowance import spend
from bnserve.errors import LimitError

MIB = 2**20

MAX_ROWS = 200_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 4_000_000_000
MAX_BYTES = 16_384 * MIB
MAX_ROW_BYTES = 16 * MIB
# A packed file may always unpack to this size, and past it to this many times its own.
ALWAYS_UNPACKED_BYTES = 256 * MIB
MAX_UNPACKING_RATIO = 200
# Rows that leave their cells out, in JSON or ARFF, may always stand for this many, and past it for this many
# times the cells that they hold.
ALWAYS_IMPLIED_CELLS = 20_000_000
MAX_SPARSENESS = 100
# These are parsed whole.
MAX_JSON_OBJECT_BYTES = 128 * MIB
MAX_JSON_OBJECT_ROWS = 2_000_000
MAX_WORKBOOK_BYTES = 1_024 * MIB
MAX_SHEET_CELLS = 25_000_000

_STEPS_A_COLUMN = 10_000
_STEPS_A_CELL = 10


def check_shape(rows: int, columns: int) -> None:
    for count, limit, noun in (
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise LimitError(f"The table has {count:,} {noun} or more; the limit is {limit:,}.")
    spend(columns * (_STEPS_A_COLUMN + rows * _STEPS_A_CELL))


def check_sparse(cells: int, written: int) -> None:
    if cells > max(ALWAYS_IMPLIED_CELLS, MAX_SPARSENESS * written):
        raise LimitError(
            f"The rows hold under 1 in {MAX_SPARSENESS} of the table's cells, which is the limit past "
            f"{ALWAYS_IMPLIED_CELLS:,} cells. Check that the rows have the same columns, or send Parquet."
        )


def check_unpacked(unpacked: int, packed: int, max_bytes: int) -> None:
    if unpacked > max_bytes:
        raise LimitError(f"The file holds more than the limit of {size_text(max_bytes)}, once unpacked.")
    if unpacked > max(ALWAYS_UNPACKED_BYTES, MAX_UNPACKING_RATIO * packed):
        raise LimitError(
            f"The file unpacks to more than {MAX_UNPACKING_RATIO} times its size, which is the limit past "
            f"{ALWAYS_UNPACKED_BYTES // MIB} MiB. Send it as CSV that is not compressed."
        )
    spend(unpacked)


def size_text(size: int) -> str:
    return f"{size:,} bytes" if size % MIB else f"{size // MIB:,} MiB"
