"""Deleting a version, a model or a dataset, with its files and its cached copies."""

from collections.abc import Callable
from contextlib import suppress

from bnserve.core.column import Column
from bnserve.errors import BnserveError, quote, quote_all
from bnserve_store.comparison import row_hashes
from bnserve_store.errors import Conflict
from bnserve_store.jobs.records import Order
from bnserve_store.store import Store


def delete_version(store: Store, name: str, number: int) -> None:
    version = store.registry.version(name, number)
    if version.aliases:
        raise Conflict(
            f"Version {number} of {quote(name)} has the alias {quote_all(version.aliases)}. "
            "Move or delete the alias first."
        )
    _refuse_if_needed(store, version.ref, lambda order: order.base and order.base.source == version.source)
    store.registry.remove_version(version)
    store.loader.forget_version(name, number)
    store.cache.follow_change(name)


def delete_model(store: Store, name: str) -> None:
    """Remove every version with its runs, files and copies, whatever its aliases."""
    _refuse_if_needed(store, name, lambda order: name in (order.name, order.base and order.base.name))
    store.registry.remove_model(name)
    store.loader.forget(name)
    store.aliases.forget(name)
    store.cache.follow_change(name)


def delete_dataset(store: Store, dataset_id: str) -> None:
    store.datasets.get(dataset_id)
    _refuse_if_needed(store, dataset_id, lambda order: dataset_id in order.needs)
    store.datasets.remove(dataset_id)


def expired_datasets(store: Store) -> list[str]:
    """The data that came with a training request, whose time is up, and that no unfinished job needs."""
    needed = set().union(*(order.needs for order in store.jobs.active().values()))
    return [dataset_id for dataset_id in store.datasets.expired() if dataset_id not in needed]


def expire_dataset(store: Store, dataset_id: str) -> None:
    """Remove data whose time is up. The versions that it trained keep the hashes of its rows."""
    if dataset_id not in expired_datasets(store):
        return
    known: dict[tuple[tuple[str, ...], tuple[Column, ...]], row_hashes.Hashes] = {}
    for version in store.registry.trained_on(dataset_id):
        with suppress(BnserveError):  # the data must go even so
            model = store.loader.load_original(version.model, version.version).net.model
            columns = row_hashes.hashed_columns(model)
            if (same := (tuple(version.datasets), tuple(columns))) not in known:
                known[same] = row_hashes.trained_on(store.datasets, store.runs, version, model, columns)
            store.registry.add_files(version, row_hashes.as_file(known[same]))
    store.datasets.remove(dataset_id)


def _refuse_if_needed(store: Store, what: str, needs: Callable[[Order], object]) -> None:
    if jobs := [job_id for job_id, order in store.jobs.active().items() if needs(order)]:
        raise Conflict(f"{quote(what)} is needed by the job {quote_all(jobs)}. Wait for it, or cancel it.")
