"""Processes of two releases side by side: each reads what the other stores."""

import orjson
import pytest

from bnserve.core.options import parse
from bnserve.learning.spec import TrainingSpec
from bnserve_store import records
from bnserve_store.actions.import_version import import_version
from bnserve_store.errors import Unreadable
from bnserve_store.jobs.records import Job, job_key, stored_spec
from bnserve_store.records import dump_record, load_record
from bnserve_store.redis.server import key
from tests.stack import upload
from tests.store.models import chance_of_yes, coin

LATER = {"colour": "mauve"}


def grown(stored, *path, fields=LATER):
    """A record with further fields, as a later release would write it."""
    whole = orjson.loads(stored)
    place = whole["record"]
    for name in path:
        place = place[name]
    place.update(fields)
    return orjson.dumps(whole)


def grow_in_redis(store, hash_key, field, *path, fields=LATER):
    with store.redis.connect() as client:
        client.hset(hash_key, field, grown(client.hget(hash_key, field), *path, fields=fields))


def test_a_field_at_its_default_is_not_written():
    job = Job("id", "bank", "tan", ["data"], "today", attempts=1, warnings=[])
    assert list(load_record(dump_record(job))) == [
        "id",
        "model",
        "learner",
        "datasets",
        "created_at",
        "attempts",
    ]


def test_an_order_holds_what_was_asked_for_and_reads_back_the_same():
    asked = {"seed": None, "columns": {"x": {"cuts": [1.5]}}, "evaluation": {"folds": 0}}
    spec = parse(TrainingSpec, asked)
    stored = load_record(dump_record(stored_spec(spec)))
    usual = {"target": None, "learner": "auto", "options": {}, "discretizer": "mdl", "bins": 5}
    assert stored == {**usual, **asked, "evaluation": {"dataset": None, "folds": 0}}
    assert parse(TrainingSpec, stored) == spec


def test_an_older_format_passes_through_each_upgrade_and_a_later_one_is_refused(monkeypatch):
    assert list(records.UPGRADES) == list(range(1, records.RECORD_FORMAT))
    stored = {version: orjson.dumps({"format": version, "record": {"n": 1}}) for version in (1, 2, 3, 4, "1")}
    monkeypatch.setattr(records, "RECORD_FORMAT", 3)
    monkeypatch.setattr(
        records, "UPGRADES", {1: lambda old: {"n": old["n"] + 1}, 2: lambda old: {"n": old["n"] * 10}}
    )
    assert [load_record(stored[version])["n"] for version in (1, 2, 3)] == [20, 10, 1]
    for version in (4, "1"):
        with pytest.raises(Unreadable, match="this release reads 3"):
            load_record(stored[version])


def test_a_job_with_later_fields_is_read_and_keeps_them(new_stack, name):
    stack = new_stack()
    store, job = stack.store, stack.submit(name)
    grow_in_redis(store, job_key(job.id), "job")
    grow_in_redis(store, job_key(job.id), "order")
    grow_in_redis(store, job_key(job.id), "order", "spec")
    assert store.jobs.list().items == [job]
    assert store.jobs.active()[job.id].needs == set(job.datasets)
    assert store.jobs.cancel(job.id).status == "cancelled"
    with store.redis.connect() as client:
        assert load_record(client.hget(job_key(job.id), "job"))["colour"] == "mauve"


def test_datasets_moves_routes_and_copies_with_later_fields_are_read(new_stack, proxy, mlflow_server, name):
    stack = new_stack(proxy.url)
    store = stack.store
    dataset = store.datasets.add(upload(f"x,y\n{name},a\n1,b\n"))
    import_version(store, name, coin(0.3))
    store.close()  # or it would publish the route again
    store.cache.get(name)
    moves, route = store.aliases.history(name).items, store.routes.get(name)
    patterns = (f"datasets/{dataset.id}/*.json", f"dataset-index/*.{dataset.id}", f"alias-moves/{name}/*/*")
    for pattern in patterns:
        (file,) = (mlflow_server.artifacts / "bnserve").glob(pattern)
        file.write_bytes(grown(file.read_bytes()))
    grow_in_redis(store, key("routes"), name)
    grow_in_redis(store, key("copy", name, 1), "version")

    assert store.datasets.get(dataset.id).column_names == ["x", "y"]
    assert store.datasets.list(limit=1).items[0].id == dataset.id
    assert (store.aliases.history(name).items, store.routes.get(name)) == (moves, route)
    proxy.down = True
    assert chance_of_yes(stack.new_store().cache.get(name)) == pytest.approx(0.3)


def test_a_worker_leaves_a_request_that_it_does_not_understand_to_another(new_stack, name):
    stack = new_stack()
    store, impatient = stack.store, stack.new_store(outage_seconds=0.001)
    for path, fields in [
        ((), LATER),
        ((), {"promote": "mauve"}),
        (("spec",), LATER),
        (("spec",), {"learner": "mauve"}),
        (("spec", "options"), LATER),
        (("spec", "evaluation"), LATER),
        (("spec", "columns", "size"), LATER),
    ]:
        job = stack.submit(name)
        grow_in_redis(store, job_key(job.id), "order", *path, fields=fields)
        assert store.leases.claim(job.id) is None
        waiting = store.jobs.get(job.id)
        assert (waiting.status, waiting.attempts, job.id in store.jobs.unheld()) == ("queued", 0, True)
        assert "same release" in waiting.stage

        assert impatient.leases.claim(job.id) is None
        error = store.jobs.get(job.id).error
        assert "colour" in error or "mauve" in error
