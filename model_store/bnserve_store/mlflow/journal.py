"""A list of small records in the artifact store. Each is a file, so that writers never collide."""

import time
from contextlib import suppress
from typing import Any

from bnserve_store.errors import NotFound
from bnserve_store.mlflow.server import MlflowServer
from bnserve_store.records import dump_record, load_record


class Journal:
    def __init__(self, mlflow: MlflowServer, folder: str) -> None:
        self._mlflow = mlflow
        self._folder = folder

    def add(self, label: str, record: object) -> None:
        self._mlflow.write(f"{self._folder}/{time.time_ns()}.{label}", dump_record(record))

    def entries(self) -> list[str]:
        """Newest first."""
        return sorted(self._mlflow.names_in(self._folder), reverse=True)

    def read(self, entries: list[str]) -> list[dict[str, Any]]:
        records = []
        for entry in entries:
            with suppress(NotFound):  # removed since it was listed
                records.append(load_record(self._mlflow.read(f"{self._folder}/{entry}")))
        return records

    def remove(self, label: str) -> None:
        for entry in self.entries():
            if label_of(entry) == label:
                self._mlflow.remove(f"{self._folder}/{entry}")


def label_of(entry: str) -> str:
    return entry.partition(".")[2]
