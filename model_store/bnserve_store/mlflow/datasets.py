"""Users' tables, kept in MLflow's artifact store under a hash of their content and apart from the runs."""

import hashlib
import math
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from bnserve.core.column import Column
from bnserve.core.options import parse
from bnserve.data.blocks import Block
from bnserve.data.description import describe_file
from bnserve.data.files.formats import open_table
from bnserve.data.files.opened import ReadRequest
from bnserve.data.reading import ReadOptions, column_names, read_blocks
from bnserve.errors import BnserveError, LimitError, quote
from bnserve_store.errors import NotFound
from bnserve_store.mlflow.journal import Journal, label_of
from bnserve_store.mlflow.server import MlflowServer
from bnserve_store.process.scratch import scratch_file
from bnserve_store.records import (
    PAGE_SIZE,
    Page,
    dump_record,
    load_record,
    page_of,
    page_span,
    record_of,
    time_text,
    to_json,
)
from bnserve_store.settings import Settings

_FOLDER = "bnserve/datasets"
_CHUNK_BYTES = 2**20
_USUAL_OPTIONS = asdict(ReadOptions())
# The hash and, for data that came with a training request, the second at which it expires.
_ID = re.compile(r"[0-9a-f]{32}(?:-([0-9]{1,12}))?")


@dataclass(frozen=True)
class Upload:
    """A file on its way in. `options` are fields of `ReadOptions`."""

    stream: IO[bytes]
    options: Mapping[str, Any] = field(default_factory=dict)
    filename: str | None = None


@dataclass(frozen=True)
class Dataset:
    """Data that came with a training request is not described: it has no `rows`, and its `columns` only
    have names. Lists leave `columns` and `warnings` empty."""

    id: str
    filename: str | None
    bytes: int
    options: Mapping[str, Any]
    created_at: str
    expires_at: str | None = None
    rows: int | None = None
    columns: Sequence[Mapping[str, Any]] = ()
    warnings: Sequence[str] = ()

    @property
    def column_names(self) -> list[str]:
        return [column["name"] for column in self.columns]


@dataclass(frozen=True)
class Source:
    """A table on this machine's disk, for as long as the `with` block that gave it."""

    path: Path
    dataset: Dataset
    max_bytes: int

    @property
    def options(self) -> ReadOptions:
        return parse(ReadOptions, self.dataset.options)

    def column_names(self) -> list[str]:
        return column_names(self.path, self.options, max_bytes=self.max_bytes)

    def scoring_blocks(self, columns: Sequence[Column], target: str | None) -> Iterator[Block]:
        return read_blocks(self.path, self.options, columns, target, max_bytes=self.max_bytes)

    def training_blocks(self) -> Iterator[Block]:
        """The rows that training counts: unlike scoring, it leaves out the empty ones."""
        with open_table(self.path, ReadRequest(self.options), self.max_bytes) as file:
            yield from file.blocks()


class Datasets:
    def __init__(self, mlflow: MlflowServer, settings: Settings) -> None:
        self._mlflow = mlflow
        self._settings = settings
        self._index = Journal(mlflow, "bnserve/dataset-index")

    def add(self, upload: Upload) -> Dataset:
        """Read, describe and keep a table. The same content and options give the same dataset."""
        with self.receive(upload) as file:
            with suppress(NotFound):
                return self.get(file.dataset.id)
            description = describe_file(file.path, file.options, max_bytes=file.max_bytes)
            return self._keep(file.path, replace(file.dataset, **vars(description)))

    def add_inline(self, file: Source, names: Sequence[str]) -> Dataset:
        """Keep a table for a limited time, unread but for the `names` of its columns."""
        retention = self._settings.inline_retention_seconds
        step = max(retention // 24, 1)  # a file that is sent again within one step is stored once
        expiry = math.ceil((time.time() + retention) / step) * step
        dataset_id = f"{file.dataset.id}-{expiry}"
        with suppress(NotFound):
            return self.get(dataset_id)
        columns = [{"name": name} for name in names]
        return self._keep(
            file.path, replace(file.dataset, id=dataset_id, expires_at=time_text(expiry), columns=columns)
        )

    @contextmanager
    def receive(self, upload: Upload) -> Iterator[Source]:
        """Stream an upload to disk."""
        options = given_options(parse(ReadOptions, upload.options, "reading option"))
        limit = self._settings.max_upload_bytes
        content = hashlib.sha256()
        with scratch_file() as path:
            with path.open("wb") as file:
                while chunk := upload.stream.read(_CHUNK_BYTES):
                    if file.tell() + len(chunk) > limit:
                        raise LimitError(f"The file is larger than the limit of {limit:,} bytes.")
                    content.update(chunk)
                    file.write(chunk)
            if path.stat().st_size == 0:
                raise BnserveError("The file is empty.")
            digest = hashlib.sha256(content.digest() + to_json(options)).hexdigest()[:32]
            filename = upload.filename and upload.filename[:255]
            yield Source(path, Dataset(digest, filename, path.stat().st_size, options, time_text()), limit)

    def get(self, dataset_id: str) -> Dataset:
        with _found(dataset_id):
            return record_of(Dataset, load_record(self._mlflow.read(f"{_FOLDER}/{dataset_id}/dataset.json")))

    def list(self, limit: int = PAGE_SIZE, page: str | None = None) -> Page[Dataset]:
        """Newest first."""
        span = page_span(limit, page)
        entries = [*{label_of(entry): entry for entry in self._index.entries()}.values()]
        records = self._index.read(entries[span.start : span.stop])
        return page_of([record_of(Dataset, record) for record in records], span, len(entries))

    @contextmanager
    def open(self, dataset_id: str) -> Iterator[Source]:
        dataset = self.get(dataset_id)
        with scratch_file() as path:
            with _found(dataset_id):
                self._mlflow.download(f"{_FOLDER}/{dataset_id}/table", path, dataset.bytes)
            yield Source(path, dataset, self._settings.max_upload_bytes)

    def remove(self, dataset_id: str) -> None:
        self._index.remove(dataset_id)
        self._mlflow.remove(f"{_FOLDER}/{dataset_id}")

    def keep_predictions(self, dataset_id: str, job_id: str, table: bytes) -> None:
        """Predictions for a dataset's rows tell of those rows, so they lie beside it and go with it."""
        self._mlflow.write(f"{_FOLDER}/{dataset_id}/held-out/{job_id}", table)

    def predictions(self, dataset_id: str, job_id: str) -> bytes:
        return self._mlflow.read(f"{_FOLDER}/{dataset_id}/held-out/{job_id}")

    def remove_predictions(self, dataset_id: str, job_id: str) -> None:
        self._mlflow.remove(f"{_FOLDER}/{dataset_id}/held-out/{job_id}")

    def expired(self) -> Sequence[str]:
        return [one for one in self._mlflow.names_in(_FOLDER) if (expiry_of(one) or math.inf) < time.time()]

    def _keep(self, path: Path, dataset: Dataset) -> Dataset:
        self._mlflow.upload(f"{_FOLDER}/{dataset.id}/table", path)
        self._index.add(dataset.id, replace(dataset, columns=(), warnings=()))
        self._mlflow.write(f"{_FOLDER}/{dataset.id}/dataset.json", dump_record(dataset))  # now it exists
        return dataset


def digest_of(dataset_id: str) -> str:
    return dataset_id.partition("-")[0]


def expiry_of(dataset_id: str) -> int | None:
    match = _ID.fullmatch(dataset_id)
    return int(match[1]) if match and match[1] else None


def given_options(options: ReadOptions) -> dict[str, Any]:
    """Without the defaults, so that an id stays the same when a release adds an option."""
    return {
        name: value for name, usual in _USUAL_OPTIONS.items() if (value := getattr(options, name)) != usual
    }


@contextmanager
def _found(dataset_id: str) -> Iterator[None]:
    hint = " Data that came with a training request expires." if expiry_of(dataset_id) else ""
    missing = NotFound(f"There is no dataset {quote(dataset_id)}.{hint}")
    if not _ID.fullmatch(dataset_id):
        raise missing
    try:
        yield
    except NotFound:
        raise missing from None
