"""Rows as 64-bit hashes of their features, to tell which of them a model was trained on.

A hash does not depend on the file's format, on the order of its columns, or on how a number was written. Nor
does it depend on the label: if it did, rows would pass for new because their labels had changed.
"""

import hashlib
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bnserve.core.column import Cell, Column, Decimals
from bnserve.core.kernels import Floats, Ints
from bnserve.core.model import Model
from bnserve.data.blocks import Block, columns_of
from bnserve.data.cells.converting import from_any
from bnserve.data.cells.meaning import Gaps, gaps_of, text_of, to_float
from bnserve.data.cells.numerals import parse_number
from bnserve.data.cells.parsing import split_numbers
from bnserve.data.cells.vectors import Numbers
from bnserve.errors import BnserveError
from bnserve_store.errors import NotFound
from bnserve_store.mlflow.datasets import Datasets
from bnserve_store.mlflow.runs import Runs
from bnserve_store.mlflow.versions import Version

Hashes = NDArray[np.uint64]

_FILE = "row-hashes-2.bin"  # the number changes with the way of hashing
_FILE_WITH_LABELS = "row-hashes-1.bin"
_STORED = np.dtype("<u8")
# Where this share of rows have equals, a table has few distinct rows, and fresh ones look like old ones.
_MOSTLY_REPEATS = 0.9


@dataclass(frozen=True, eq=False)
class TrainingRows:
    """The sorted hashes of the rows that a model was trained on, over these columns.

    If the hashes cover the label too, `labelled_by` is the model, whose labels are tried in turn.
    """

    hashes: Hashes
    columns: Sequence[Column]
    labelled_by: Model | None = None

    @classmethod
    def of(cls, blocks: Iterable[Block], columns: Sequence[Column]) -> "TrainingRows":
        parts = [np.empty(0, np.uint64), *(hash_rows(block, columns) for block in blocks)]
        return cls(np.sort(np.concatenate(parts)), columns)

    def times_seen(self, block: Block) -> Ints:
        """For each row, how many training rows have its features."""
        if self.labelled_by is None:
            return self._count(hash_rows(block, self.columns))
        place = [column.name for column in self.columns].index(self.labelled_by.target_variable.name)
        target, numbers = self.columns[place], list(_numbers(block, self.columns))
        counts = np.zeros(len(block), np.int64)
        as_number = partial(_as_number, target, _gaps(target, ()), target.decimal)
        for label in set(map(as_number, self.labelled_by.labels)):
            numbers[place] = np.full(len(block), label)
            counts += self._count(_mixed(numbers, len(block)))
        return counts

    @property
    def repeats(self) -> float:
        """The share of the training rows that equal another."""
        return float(np.mean(self._count(self.hashes) > 1)) if len(self.hashes) else 0.0

    def freshness(self, times_seen: Ints) -> Floats:
        """Weights that make some rows stand for fresh ones, although training rows are among them.

        A row that was never seen is fresh, and one that was seen once is taken for that very row. But fresh
        rows also have common values, as often as the training rows repeat each other (Good 1953). To leave
        those out would judge a model on rare cases alone, so rows that were seen several times make up that
        share.
        """
        repeats = self.repeats
        if repeats >= _MOSTLY_REPEATS:
            return np.ones(len(times_seen))
        new, common = times_seen == 0, times_seen > 1
        wanted = new.sum() * repeats / (1 - repeats)
        return np.asarray(new + common * min(wanted / max(common.sum(), 1), 1.0))

    def as_file(self) -> dict[str, bytes]:
        name = _FILE if self.labelled_by is None else _FILE_WITH_LABELS
        return {name: self.hashes.astype(_STORED).tobytes()}

    def _count(self, rows: Hashes) -> Ints:
        return np.searchsorted(self.hashes, rows, "right") - np.searchsorted(self.hashes, rows, "left")


def training_rows(
    datasets: Datasets, runs: Runs, version: Version, model: Model, among: Collection[str] | None = None
) -> TrainingRows | None:
    """A version's training rows, to be matched with a table of the columns `among`; None if they are lost."""
    if not version.datasets:  # a network that was written by hand has seen no rows
        return None if model.columns else TrainingRows.of((), ())
    features = hashed_features(model, among)
    if version.run_id is not None and features == hashed_features(model):
        with suppress(NotFound):
            return TrainingRows(np.frombuffer(runs.read_file(version.run_id, _FILE), _STORED), features)
        # The numbers of a binned target cannot be tried one by one.
        if model.target is not None and model.target_variable.cuts is None:
            with suppress(NotFound):
                hashes = np.frombuffer(runs.read_file(version.run_id, _FILE_WITH_LABELS), _STORED)
                return TrainingRows(hashes, [one for one in model.columns if one.kind != "ignored"], model)
    with suppress(NotFound):
        return TrainingRows.of(_blocks_of(datasets, version.datasets), features)
    return None


def hashed_features(model: Model, among: Collection[str] | None = None) -> list[Column]:
    """Without the ignored columns: row numbers, for one, often change from one export to the next."""
    features: dict[str, Column] = {}
    for column in model.columns:
        if column.option is not None:  # it is made from a column of lists, which is hashed as text
            features[column.option[0]] = Column(column.option[0], "categorical")
        elif column.kind != "ignored" and column.name != model.target:
            features[column.name] = column
    return [column for name, column in features.items() if among is None or name in among]


def hash_rows(block: Block, columns: Sequence[Column]) -> Hashes:
    return _mixed(_numbers(block, columns), len(block))


def _blocks_of(datasets: Datasets, ids: Iterable[str]) -> Iterator[Block]:
    for dataset_id in ids:
        with datasets.open(dataset_id) as source:
            yield from source.training_blocks()


def _mixed(columns: Iterable[Floats], rows: int) -> Hashes:
    hashes = np.zeros(rows, np.uint64)
    for numbers in columns:
        canonical = np.where(np.isnan(numbers), np.nan, numbers + 0.0)  # one NaN, and no negative zero
        hashes = pd.util.hash_array(hashes ^ canonical.view(np.uint64))
    return hashes


def _numbers(block: Block, columns: Sequence[Column]) -> Iterator[Floats]:
    """Each column with a number for each cell. Text stands as a hash of itself."""
    cells = columns_of(block.rows)
    for column in columns:
        decimal, gaps = block.style.decimal or column.decimal, _gaps(column, block.style.missing_values)
        vector = from_any(cells[column.name] if column.name in cells else [None] * len(block))
        if isinstance(vector, Numbers) and not vector.dates:
            yield vector.values
        else:
            yield split_numbers(vector, decimal).finish(partial(_as_number, column, gaps, decimal))


def _gaps(column: Column, missing_values: tuple[str, ...] | None) -> Gaps:
    return gaps_of(missing_values or column.missing_values, column.kind == "numeric")


def _as_number(column: Column, gaps: Gaps, decimal: Decimals | None, cell: Cell | None) -> float:
    if cell is None or cell in gaps:
        return math.nan
    if not isinstance(cell, str | bool):
        return to_float(cell)
    text = text_of(cell) if column.case_sensitive else text_of(cell).casefold()
    with suppress(BnserveError):
        if (number := parse_number(text, decimal)) is not None:
            return number
    return float(int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()))
