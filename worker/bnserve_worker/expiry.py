"""Removes data whose time is up. The versions that it trained keep the hashes of its rows."""

from contextlib import suppress

from bnserve.core.column import Column
from bnserve.errors import BnserveError
from bnserve_store.store import Store
from bnserve_worker import fingerprints


def due(store: Store) -> list[str]:
    """The expired datasets that no unfinished job needs."""
    needed = set().union(*(order.needs for order in store.jobs.active().values()))
    return [dataset_id for dataset_id in store.datasets.expired() if dataset_id not in needed]


def expire(store: Store, dataset_id: str) -> None:
    if dataset_id not in due(store):
        return
    known: dict[tuple[tuple[str, ...], tuple[Column, ...]], fingerprints.Hashes] = {}
    for version in store.registry.trained_on(dataset_id):
        with suppress(BnserveError):  # the data must go even so
            model = store.loader.load_original(version.model, version.version).net.model
            columns = fingerprints.hashed_columns(model)
            if (same := (tuple(version.datasets), tuple(columns))) not in known:
                known[same] = fingerprints.trained_on(store, version, model, columns)
            store.registry.add_files(version, fingerprints.as_file(known[same]))
    store.datasets.remove(dataset_id)
