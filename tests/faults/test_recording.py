"""Predictions go on while Redis or MLflow is away, and each is recorded once or counted as lost."""

import httpx
import pytest

from bnserve_service.process import recorder
from bnserve_store.actions.monitoring import log
from bnserve_store.errors import Unavailable
from bnserve_store.monitoring import stream
from bnserve_store.monitoring.periods import Span
from tests.examples import RED_ROW
from tests.service.calls import predict
from tests.stack import PATIENCE, wait_until


@pytest.fixture
def own(stack, new_stack, name):
    """A stack with no worker, and a model whose log is on."""
    stack.train(name)
    own = new_stack()
    log.set_logging(own.store, name, {"enabled": True})
    return own


def shelved_ids(store, name):
    tables = log.PredictionLog.up_to_date(store, name).tables(Span())
    return [one for table in tables for one in table["id"].to_pylist()]


def note(notes, loaded, rows=1):
    found = loaded.net.predict([RED_ROW] * rows)
    notes.count(loaded, found)
    return notes.log(loaded, [RED_ROW] * rows, found, {}, None)


def test_frozen_servers_delay_no_prediction_and_lose_none(own, mlflow_server, name):
    api = own.start_api(redis_timeout_seconds=0.5)
    with httpx.Client(base_url=api.url, timeout=PATIENCE, trust_env=False) as http:

        def ask():
            return predict(http, name, RED_ROW)["predictions"][0]["id"]

        ids = [ask()]
        with own.redis.frozen(), mlflow_server.frozen():
            for _ in range(2):  # so that a message times out, and is sent again
                ids += [ask() for _ in range(20)]
                assert http.get(f"/v1/models/{name}/drift").status_code == 503
        wait_until(lambda: http.get(f"/v1/models/{name}/drift").json().get("rows") == 41)
    assert shelved_ids(own.store, name) == ids

    api.kill()
    with own.store.redis.connect() as redis:
        redis.delete(*redis.keys("bnserve:log:alive:*"))  # as a minute would
    assert log.log_state(own.store, name).interruptions == 1


def test_what_has_no_room_is_counted_as_lost(own, name, monkeypatch):
    lost, loaded = [], own.store.cache.get(name)
    notes = recorder.Recorder(own.store, lambda *loss: lost.append(loss))
    monkeypatch.setattr(recorder, "MOST_LOG_BYTES", 1)
    kept = note(notes, loaded, 2)
    note(notes, loaded, 3)  # the process is full
    notes.flush()
    monkeypatch.setattr(stream, "MOST_WAITING_BYTES", 1)
    note(notes, loaded, 4)  # Redis is
    notes.flush()
    assert shelved_ids(own.store, name) == kept
    kept += note(notes, loaded)  # both have room again
    notes.flush()
    state = log.log_state(own.store, name)
    assert (state.logged, state.lost, lost) == (3, 7, [(name, "log", 3), (name, "log", 4)])
    assert shelved_ids(own.store, name) == kept


@pytest.mark.parametrize("step", ["old file", "message"])
def test_shelving_that_is_cut_short_repeats_no_row(own, mlflow_server, name, monkeypatch, step):
    notes, loaded = recorder.Recorder(own.store, print), own.store.cache.get(name)
    ids = note(notes, loaded)
    notes.flush()
    log.shelve(own.store, name)
    ids += note(notes, loaded)
    notes.flush()

    def fail(*_):
        raise Unavailable("It died before the removal.")

    with monkeypatch.context() as patch:
        patch.setattr(own.store._mlflow if step == "old file" else own.store.log_stream, "remove", fail)
        with pytest.raises(Unavailable):
            log.shelve(own.store, name)
    ids += note(notes, loaded)
    notes.flush()
    assert shelved_ids(own.store, name) == ids
    assert len(list((mlflow_server.artifacts / "bnserve" / "logs" / name).rglob("*.parquet"))) == 1
