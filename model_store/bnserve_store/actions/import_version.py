"""From a network that was read from a file to a registered version."""

import hashlib
import uuid
from contextlib import suppress

from bnserve.core.model import Model
from bnserve.formats.stored import dump_model
from bnserve_store.actions.promote import Claim, promote
from bnserve_store.errors import Unavailable
from bnserve_store.mlflow.run_content import RunContent
from bnserve_store.mlflow.versions import Version, VersionDraft
from bnserve_store.names import check_name
from bnserve_store.store import Store


def import_version(
    store: Store, name: str, model: Model, filename: str | None = None, idempotency_key: str | None = None
) -> Version:
    """A repeat with the same key and model gives the same version."""
    check_name(name)
    store.redis.ping()  # promotion needs Redis, and it is better to fail before anything is stored
    origin = uuid.uuid4().hex
    if idempotency_key is not None:
        origin = hashlib.sha256(dump_model(model) + idempotency_key.encode()).hexdigest()[:32]
    earlier = None if idempotency_key is None else store.registry.only_version_from(name, origin)
    version = earlier or _register(store, name, origin, model, filename)
    promote(store, version, Claim(False, "An import does not replace the champion."))
    version = store.registry.version(name, version.version)  # with its aliases
    if earlier is None and store.settings.reports:
        with suppress(Unavailable):  # the version is whole without its pictures
            store.broker.send_report(name, version.version)
    return version


def _register(store: Store, name: str, origin: str, model: Model, filename: str | None) -> Version:
    params = {"learner": model.learner, "target": model.target, "file": filename}
    logged = store.runs.log_model(name, origin, model, RunContent("import", params, metrics=model.size))
    version = store.registry.register(VersionDraft.of(name, origin, logged, model, model.size, ()))
    store.registry.name_run(version)
    return version
