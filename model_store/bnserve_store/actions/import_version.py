"""From a network that was read from a file to a registered version."""

import hashlib
import uuid
from contextlib import suppress

from bnserve.core.model import Model
from bnserve.formats.stored import dump_model
from bnserve_store.actions.promote import Claim, settle_claim
from bnserve_store.errors import Unavailable
from bnserve_store.mlflow.run_content import RunContent
from bnserve_store.mlflow.versions import Version, VersionDraft
from bnserve_store.names import check_name
from bnserve_store.redis.locks import Confirm
from bnserve_store.store import Store

_NO_CLAIM = Claim(False, "An import does not replace the champion.")


def import_version(
    store: Store, name: str, model: Model, filename: str | None = None, idempotency_key: str | None = None
) -> Version:
    """A repeat with the same key and model gives the same version, and finishes what was left undone."""
    check_name(name)
    with store.locks.hold(name) as confirm:
        store.registry.check_ours(name)
        origin = _origin(store, name, model, idempotency_key)
        version = store.registry.only_version_from(name, origin)
        if version is None:
            with store.leases.leftovers_unless_done(name, origin):
                version = _register(store, name, origin, model, filename, confirm)
        settle_claim(store, version, _NO_CLAIM, confirm)
        return store.registry.version(name, version.version)  # with its aliases


def _origin(store: Store, name: str, model: Model, idempotency_key: str | None) -> str:
    """What tells this import from others. Until a model has had a champion, the same file is a retry."""
    if idempotency_key is None and store.aliases.has_had_champion(name):
        return uuid.uuid4().hex
    return hashlib.sha256(dump_model(model) + (idempotency_key or "").encode()).hexdigest()[:32]


def _register(
    store: Store, name: str, origin: str, model: Model, filename: str | None, confirm: Confirm
) -> Version:
    params = {"learner": model.learner, "target": model.target, "file": filename}
    logged = store.runs.log_model(name, origin, model, RunContent("import", params, metrics=model.size))
    version = store.registry.register(VersionDraft.of(name, origin, logged, model, model.size, ()), confirm)
    store.registry.name_run(version)
    if store.settings.reports:
        with suppress(Unavailable):  # the version is whole without its pictures
            store.broker.send_report(name, version.version)
    return version
