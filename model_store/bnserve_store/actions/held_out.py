"""The predictions for the rows that a training held out. They last only as long as those rows do."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from bnserve.data.writing import write_batches
from bnserve.errors import quote
from bnserve.evaluation.labelled import held_out_batch
from bnserve.learning.results import Trained
from bnserve_store.errors import NotFound
from bnserve_store.jobs.records import Order
from bnserve_store.mlflow.versions import Version
from bnserve_store.store import Store


def keep_held_out(store: Store, job_id: str, order: Order, trained: Trained) -> None:
    if trained.held_out is not None:
        table = b"".join(write_batches([held_out_batch(trained.held_out, trained.model)], "parquet"))
        store.datasets.keep_predictions(
            order.spec["evaluation"]["dataset"] or order.datasets[0], job_id, table
        )


def read_held_out(store: Store, version: Version) -> list[pa.RecordBatch]:
    try:
        if version.origin is not None and (datasets := _evaluated_on(store, version)):
            table = store.datasets.predictions(datasets[0], version.origin)
            return list(pq.ParquetFile(pa.BufferReader(table)).iter_batches())
    except NotFound:
        pass
    raise NotFound(
        f"{quote(version.ref)} has no held-out predictions. A model with a target gets them when its "
        "training is evaluated, and loses them when the dataset is deleted or expires."
    )


def remove_held_out(store: Store, version: Version, only_of: str | None = None) -> None:
    """With `only_of`, only if they tell of that dataset's rows."""
    datasets = _evaluated_on(store, version)
    if version.origin is not None and datasets and only_of in (None, *datasets):
        store.datasets.remove_predictions(datasets[0], version.origin)


def _evaluated_on(store: Store, version: Version) -> Sequence[str]:
    if not (version.datasets and version.target):
        return ()
    test = store.registry.training(version).get("request", {}).get("evaluation", {}).get("dataset")
    return version.datasets if test is None else [test]
