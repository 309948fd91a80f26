"""Rows with an id and a time, as Parquet files in the artifact store: a model's predictions, or its outcomes.

A file is never changed. Its successor is written beside it, in the same slot, and then it is removed. Its
name says all that is needed to pass over it, so there is no index to keep in step. Writers hold the log's
lock; readers need none.
"""

import io
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bnserve_store.errors import NotFound
from bnserve_store.mlflow.server import MlflowServer
from bnserve_store.monitoring.entries import TIME
from bnserve_store.monitoring.periods import DAY, Span
from bnserve_store.redis.locks import Confirm

# A file takes more rows until it has so many, or its day is over.
FULL_ROWS = 20_000

_FOLDER = "bnserve/logs"
_FILENAME = re.compile(r"[0-9]+(?:-[0-9]+){6}(?=\.parquet$)")


@dataclass(frozen=True, order=True)
class ShelfFile:
    """`first` and `last` are times in milliseconds, and `position` is the last message in it."""

    slot: int
    generation: int
    first: int
    last: int
    rows: int
    position: tuple[int, ...]

    @property
    def filename(self) -> str:
        numbers = self.slot, self.generation, self.first, self.last, self.rows, *self.position
        return f"{'-'.join(map(str, numbers))}.parquet"

    def touches(self, span: Span) -> bool:
        return self.last >= span.since * 1000 and self.first < span.until * 1000


class Shelves:
    def __init__(self, mlflow: MlflowServer) -> None:
        self._mlflow = mlflow

    def of(self, name: str, kind: Literal["predictions", "outcomes"]) -> "Shelf":
        return Shelf(self._mlflow, f"{_FOLDER}/{name}/{kind}")

    def names(self) -> list[str]:
        return self._mlflow.names_in(_FOLDER)

    def remove(self, name: str) -> None:
        self._mlflow.remove(f"{_FOLDER}/{name}")


class Shelf:
    def __init__(self, mlflow: MlflowServer, folder: str) -> None:
        self._mlflow = mlflow
        self._folder = folder

    def files(self) -> list[ShelfFile]:
        """Oldest first."""
        return list({file.slot: file for file in self._all_files()}.values())

    def tables(self, span: Span, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """The rows in the span, a file at a time, in the order in which they were added."""
        for file in self.files():
            if file.touches(span) and (table := self.read(file, columns)) is not None:
                yield table.filter(within(span))

    def read(self, file: ShelfFile, columns: Sequence[str] | None = None) -> pa.Table | None:
        """The file, or its successor. None if its slot has been emptied."""
        with suppress(NotFound):
            data = self._mlflow.read(f"{self._folder}/{file.filename}")
            return pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)
        later = [one for one in self.files() if one.slot == file.slot and one.generation > file.generation]
        return self.read(later[0], columns) if later else None

    def append(self, table: pa.Table, confirm: Confirm, position: tuple[int, ...] = (0, 0)) -> None:
        files, now = self._tidy_files(), int(time.time() * 1000)
        last = files[-1] if files else None
        if last is not None and last.rows < FULL_ROWS and last.first // 1000 // DAY == now // 1000 // DAY:
            self._replace(last, pa.concat_tables([self.read(last), table]), position, confirm)
        else:
            self._write(now if last is None else max(now, last.slot + 1), 0, table, position, confirm)

    def remove_rows(
        self, unwanted: pc.Expression, among: Callable[[ShelfFile], bool], confirm: Confirm
    ) -> int:
        """From the files that `among` picks. Gives the number of rows that were removed."""
        removed = 0
        for file in filter(among, self._tidy_files()):
            if (table := self.read(file)) is not None and len(kept := table.filter(~unwanted)) < len(table):
                self._replace(file, kept, file.position, confirm)
                removed += len(table) - len(kept)
        return removed

    def _replace(self, file: ShelfFile, table: pa.Table, position: tuple[int, ...], confirm: Confirm) -> None:
        if len(table):
            self._write(file.slot, file.generation + 1, table, position, confirm)
        self._mlflow.remove(f"{self._folder}/{file.filename}")

    def _write(
        self, slot: int, generation: int, table: pa.Table, position: tuple[int, ...], confirm: Confirm
    ) -> None:
        times, content = pc.min_max(table["time"].cast(pa.int64())).as_py(), io.BytesIO()
        file = ShelfFile(slot, generation, times["min"], times["max"], len(table), position)
        pq.write_table(table, content, compression="zstd")
        confirm()
        self._mlflow.write(f"{self._folder}/{file.filename}", content.getvalue())

    def _tidy_files(self) -> list[ShelfFile]:
        """Removes the files that a writer had replaced when it was cut short."""
        found = self._all_files()
        current = {file.slot: file for file in found}
        for file in found:
            if file != current[file.slot]:
                self._mlflow.remove(f"{self._folder}/{file.filename}")
        return list(current.values())

    def _all_files(self) -> list[ShelfFile]:
        files = []
        for match in filter(None, map(_FILENAME.match, self._mlflow.names_in(self._folder))):
            slot, generation, first, last, rows, *position = map(int, match[0].split("-"))
            files.append(ShelfFile(slot, generation, first, last, rows, tuple(position)))
        return sorted(files)


def within(span: Span) -> pc.Expression:
    since, until = (pa.scalar(round(moment * 1000), TIME) for moment in (span.since, span.until))
    return (pc.field("time") >= since) & (pc.field("time") < until)
