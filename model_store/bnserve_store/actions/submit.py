"""From a training request to a queued job. What can be checked quickly is checked before the queue."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import orjson

from bnserve.errors import BnserveError, quote, quote_all
from bnserve.learning.checks import check_spec
from bnserve.learning.refit import check_network_fits
from bnserve.learning.spec import TrainingSpec
from bnserve_store.cache.loading import Loaded
from bnserve_store.errors import NotFound
from bnserve_store.jobs.queue import Idempotency
from bnserve_store.jobs.records import Job, Order, Pin, Promote, stored_spec
from bnserve_store.mlflow.datasets import Upload
from bnserve_store.names import check_name
from bnserve_store.records import to_json
from bnserve_store.store import Store

MAX_DATASETS = 1000


@dataclass(frozen=True)
class TrainingRequest:
    """`data` is the ids of stored datasets, or a file that comes with the request."""

    name: str
    data: Sequence[str] | Upload
    spec: TrainingSpec
    promote: Promote = "never"
    idempotency_key: str | None = None
    allow_changes: bool = False


def submit(store: Store, request: TrainingRequest) -> Job:
    check_name(request.name)
    if not isinstance(request.data, Upload):
        ids = _distinct(request.data)
        return _queue(store, request, ids, lambda: _columns_of(store, ids), lambda: ids)
    with store.datasets.receive(request.data) as file:
        names = file.column_names()
        return _queue(
            store,
            request,
            [file.dataset.id],
            lambda: names,
            lambda: [store.datasets.add_inline(file, names).id],
        )


def load_pinned(store: Store, pin: Pin) -> Loaded:
    """The very version that a job was submitted with."""
    with suppress(NotFound):
        loaded = store.loader.load_original(pin.name, pin.number)
        if loaded.version.source == pin.source:
            return loaded
    raise BnserveError(f"The model {quote(pin.ref)} was deleted after the job was submitted.")


def _queue(
    store: Store,
    request: TrainingRequest,
    contents: Sequence[str],
    columns: Callable[[], Sequence[str]],
    keep_data: Callable[[], Sequence[str]],
) -> Job:
    """The data is kept last, so that a refused or a repeated request stores nothing."""
    spec = stored_spec(request.spec)
    content = [request.name, contents, spec, request.promote]
    idempotency = _idempotency(request, [*content, "allow_changes"] if request.allow_changes else content)
    if earlier := store.jobs.admit(idempotency):
        return earlier
    names = columns()
    check_spec(request.spec, names)
    if request.spec.evaluation.dataset is not None:
        _check_test_data(store, request.spec.evaluation.dataset, request.spec.target)
    store.registry.check_ours(request.name)
    base = _base(store, request.spec, names)
    champion = None if request.promote == "never" else store.registry.champion(request.name)
    pinned = None if champion is None else Pin.of(champion)
    order = Order(request.name, keep_data(), spec, request.promote, pinned, base, request.allow_changes)
    with store.locks.hold(request.name):  # a delete of the model either sees the job, or is over
        return store.jobs.add(order, idempotency)


def _columns_of(store: Store, ids: Sequence[str]) -> list[str]:
    datasets = [store.datasets.get(dataset_id) for dataset_id in ids]
    return list(dict.fromkeys(name for dataset in datasets for name in dataset.column_names))


def _check_test_data(store: Store, dataset_id: str, target: str | None) -> None:
    names = store.datasets.get(dataset_id).column_names
    if target is not None and target not in names:
        raise BnserveError(f"The dataset to evaluate on has no column {quote(target)}.")


def _base(store: Store, spec: TrainingSpec, names: Sequence[str]) -> Pin | None:
    """The registered network that the expert learner is to refit."""
    if (ref := spec.options.get("network")) is None:
        return None
    loaded = store.cache.get(ref)
    check_network_fits(loaded.net.model, spec, names)
    return Pin.of(loaded.version)


def _distinct(ids: Sequence[str]) -> list[str]:
    if not 0 < len(ids) <= MAX_DATASETS:
        raise BnserveError(f"Give between 1 and {MAX_DATASETS:,} datasets.")
    if repeated := {dataset_id for dataset_id in ids if ids.count(dataset_id) > 1}:
        raise BnserveError(f"The list of datasets repeats {quote_all(repeated)}: its rows would count twice.")
    return list(ids)


def _idempotency(request: TrainingRequest, content: object) -> Idempotency | None:
    try:
        canonical = orjson.dumps(orjson.loads(to_json(content)), option=orjson.OPT_SORT_KEYS)
    except TypeError as error:
        raise BnserveError(f"The request cannot be stored: {error}.") from None
    if request.idempotency_key is None:
        return None
    return Idempotency(request.idempotency_key, hashlib.sha256(canonical).hexdigest())
