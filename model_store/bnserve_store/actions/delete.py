"""Deleting versions, models and datasets, with their files and copies: on request, or as they expire.

Files go before the record that leads to them, so that a delete that was cut short can be repeated.
"""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

from bnserve.core.column import Column
from bnserve.errors import BnserveError, quote, quote_all
from bnserve_store.actions.held_out import remove_held_out
from bnserve_store.actions.monitoring.log import forget_traffic
from bnserve_store.comparison.row_hashes import TrainingRows, hashed_features, training_rows
from bnserve_store.errors import Conflict, NotFound, Unavailable
from bnserve_store.jobs.records import Order
from bnserve_store.mlflow.versions import Version
from bnserve_store.names import check_name
from bnserve_store.store import Store

_log = logging.getLogger(__name__)


def delete_version(store: Store, name: str, number: int) -> None:
    with store.locks.hold(name) as confirm:
        version = store.registry.version(name, number)
        if version.aliases:
            raise Conflict(
                f"Version {number} of {quote(name)} has the alias {quote_all(version.aliases)}. "
                "Move or delete the alias first."
            )
        _refuse_if_needed(
            store, version.ref, lambda order: order.base and order.base.source == version.source
        )
        _refuse_if_not_only_ours(store, [version])
        confirm()
        remove_held_out(store, version)
        store.registry.remove_version(version)
        store.counts.forget(name, [version], number)
    store.loader.forget_version(name, number)
    store.cache.follow_change(name)


def delete_model(store: Store, name: str) -> None:
    """Remove every version, whatever its aliases. If the model is gone already, still remove what it left."""
    check_name(name)
    with store.locks.hold(name) as confirm:
        _refuse_if_needed(store, name, lambda order: name in (order.name, order.base and order.base.name))
        versions = store.registry.all_versions(name)
        _refuse_if_not_only_ours(store, versions)
        if not versions and store.registry.was_made_by_others(name):
            raise _not_ours(name)
        store.registry.erase_unregistered(name)
        for version in versions:
            remove_held_out(store, version)
        try:
            store.registry.remove_model(name, versions, confirm)
        except NotFound:
            _forget(store, name, versions)
            raise
        _forget(store, name, versions)


def erase_leftovers(store: Store, name: str, origin: str) -> None:
    """Erase what interrupted attempts at one job or import have left in MLflow."""
    with store.locks.hold(name), suppress(BnserveError):  # MLflow will not let us, now or later
        store.registry.only_version_from(name, origin)
        store.registry.erase_unregistered(name, origin)


def delete_dataset(store: Store, dataset_id: str) -> None:
    store.datasets.get(dataset_id)
    _refuse_if_needed(store, dataset_id, lambda order: dataset_id in order.needs)
    for version in store.registry.trained_on(dataset_id):
        if len(version.datasets) > 1:  # their predictions lie beside the first dataset, which may be another
            remove_held_out(store, version, dataset_id)
    store.datasets.remove(dataset_id)


def expired_datasets(store: Store) -> list[str]:
    """The data that came with a training request, whose time is up, and that no unfinished job needs."""
    needed = set().union(*(order.needs for order in store.jobs.active().values()))
    return [dataset_id for dataset_id in store.datasets.expired() if dataset_id not in needed]


def expire_dataset(store: Store, dataset_id: str) -> None:
    """Remove data whose time is up. The versions that it trained keep the hashes of its rows."""
    if dataset_id not in expired_datasets(store):
        return
    known: dict[tuple[tuple[str, ...], tuple[Column, ...]], TrainingRows | None] = {}
    for version in store.registry.trained_on(dataset_id):
        try:
            model = store.loader.load_original(version.model, version.version).net.model
            same_rows = (tuple(version.datasets), tuple(hashed_features(model)))
            if same_rows not in known:
                known[same_rows] = training_rows(store.datasets, store.runs, version, model)
            if (rows := known[same_rows]) is not None:
                store.registry.add_files(version, rows.as_file())
        except Unavailable:
            raise
        except Exception:  # the data must go even so
            _log.exception("A version could not keep the hashes of its rows.", extra={"model": version.ref})
    store.datasets.remove(dataset_id)


def _forget(store: Store, name: str, versions: Sequence[Version]) -> None:
    store.aliases.forget(name)
    store.loader.forget(name)
    store.cache.follow_change(name)
    forget_traffic(store, name, versions)


def _refuse_if_needed(store: Store, what: str, needs: Callable[[Order], object]) -> None:
    if jobs := [job_id for job_id, order in store.jobs.active().items() if needs(order)]:
        raise Conflict(f"{quote(what)} is needed by the job {quote_all(jobs)}. Wait for it, or cancel it.")


def _refuse_if_not_only_ours(store: Store, versions: Sequence[Version]) -> None:
    """Refuse to delete what others registered, or files that a version which is to stay is made of."""
    leaving = {version.ref for version in versions}
    for version in versions:
        if version.origin is None:
            raise _not_ours(version.ref)
        if copies := sorted(store.registry.sharing_files(version) - leaving):
            raise Conflict(
                f"{quote_all(copies)} was made from {quote(version.ref)} in MLflow, and has no files of its "
                "own. Delete it first."
            )


def _not_ours(what: str) -> Conflict:
    return Conflict(
        f"bnserve did not register {quote(what)}, and does not delete it. That can be done in MLflow."
    )
