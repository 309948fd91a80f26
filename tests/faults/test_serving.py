"""The API while Redis or MLflow is away, and while versions and processes change under it."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from bnserve_store.actions.import_version import import_version
from bnserve_store.actions.promote import set_alias
from tests.examples import PAINT_CSV, RED_ROW
from tests.stack import PATIENCE, Stack, wait_until
from tests.store.models import chance_of_yes, coin

CHANCES = {1: 0.1, 2: 0.2}


@pytest.fixture(scope="module")
def site(proxy, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("site"), proxy.url) as stack:
        stack.api = stack.start_api()
        with httpx.Client(base_url=stack.api.url, timeout=PATIENCE) as stack.http:
            yield stack


@pytest.fixture
def name(site, name):
    """A model with two versions, of which the API has loaded the first."""
    for chance in CHANCES.values():
        wait_until(
            lambda chance=chance: import_version(site.store, name, coin(chance), idempotency_key="once")
        )
    assert wait_until(lambda: predict(site.http, name).json().get("version")) == 1
    return name


def predict(http, ref):
    return http.post(f"/v1/models/{ref}/predict", json={"rows": [RED_ROW] * 3})


def version_served(http, ref):
    """Fails unless the whole answer comes from the version that it names."""
    answer = predict(http, ref)
    assert answer.status_code == 200, answer.text
    version, predictions = answer.json()["version"], answer.json()["predictions"]
    assert [one["posterior"]["yes"] for one in predictions] == pytest.approx([CHANCES[version]] * 3)
    return version


def train(http, name):
    return http.post("/v1/train", data={"name": name, "target": "y"}, files={"file": PAINT_CSV.encode()})


@contextmanager
def outage(site, proxy, kind):
    if kind == "redis frozen":
        with site.redis.frozen():
            yield
        return
    {"redis down": site.redis.kill, "mlflow frozen": proxy.thawed.clear}.get(kind, lambda: None)()
    proxy.down = kind == "mlflow down"
    try:
        yield
    finally:
        proxy.down = False
        proxy.thawed.set()
        if kind == "redis down":
            site.redis.start()


@contextmanager
def load_on(url, ref):
    """Four clients predict all the while. Gives the versions that they have been served."""
    served, done = [], threading.Event()

    def client():
        with httpx.Client(base_url=url, timeout=PATIENCE) as http:
            while not done.wait(0.002):
                served.append(version_served(http, ref))

    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client) for _ in range(4)]
        try:
            yield served
        finally:
            done.set()
    for one in clients:
        one.result()


@pytest.fixture(scope="module")
def impatient(site):
    """A client of an API that soon gives up on a silent server."""
    api = site.start_api(mlflow_timeout_seconds=1, redis_timeout_seconds=0.5)
    with httpx.Client(base_url=api.url, timeout=PATIENCE) as http:
        yield http


@pytest.mark.parametrize("kind", ["redis down", "redis frozen", "mlflow down", "mlflow frozen"])
def test_loaded_models_answer_through_an_outage_and_all_recovers(site, impatient, proxy, name, kind):
    def refusal():
        refused = train(impatient, name)
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
        return refused.json()["detail"].lower()

    wait_until(lambda: predict(impatient, name).is_success)
    with load_on(impatient.base_url, name) as served, outage(site, proxy, kind):
        wait_until(lambda: kind.split()[0] in refusal())  # on a busy machine the other may be late too
        before = len(served)
        wait_until(lambda: len(served) > before + 20)
    wait_until(lambda: train(impatient, name).status_code == 202)
    wait_until(lambda: set_alias(site.store, name, "champion", 2))
    wait_until(lambda: version_served(impatient, name) == 2)


def test_a_prediction_touches_neither_redis_nor_mlflow(site, proxy, name):
    store = site.new_store(redis_timeout_seconds=PATIENCE, mlflow_timeout_seconds=PATIENCE)
    store.close()  # and with it the refreshing, which is the only other traffic
    store.cache.get(name)
    with (
        ThreadPoolExecutor(1) as pool,
        site.api.frozen(),
        site.redis.frozen(),
        outage(site, proxy, "mlflow frozen"),
    ):
        answer = pool.submit(lambda: chance_of_yes(store.cache.get(name)))
        assert answer.result(PATIENCE / 2) == pytest.approx(CHANCES[1])


def test_without_redis_an_alias_is_still_followed_and_a_cold_model_loads(site, proxy, mlflow_client, name):
    with outage(site, proxy, "redis down"):
        mlflow_client.set_registered_model_alias(name, "champion", "2")
        wait_until(lambda: version_served(site.http, name) == 2)
        assert version_served(site.http, f"{name}:1") == 1


def test_without_mlflow_a_new_process_serves_hot_models_from_redis(site, proxy, mlflow_client, name):
    with outage(site, proxy, "mlflow down"):
        newcomer = site.start_api()
        http = httpx.Client(base_url=newcomer.url, timeout=PATIENCE)
        assert version_served(http, name) == version_served(http, f"{name}:1") == 1
        for cold in (f"{name}:2", "never-heard-of"):
            assert predict(http, cold).status_code == 503
        mlflow_client.set_registered_model_alias(name, "champion", "2")
    wait_until(lambda: version_served(http, name) == 2)
    newcomer.kill()


def test_promotion_and_rollback_under_load_drop_no_request(site, mlflow_client, name):
    with load_on(site.api.url, name) as served:
        for number in (2, 1, 2):
            moved = site.http.put(f"/v1/models/{name}/aliases/champion", json={"version": number})
            assert (moved.status_code, version_served(site.http, name)) == (200, number)
        mlflow_client.set_registered_model_alias(name, "champion", "1")
        wait_until(lambda: set(served[-10:]) == {1} and version_served(site.http, name) == 1)


def test_a_graceful_restart_under_load_drops_no_request(site, name):
    old = set(site.api.children())
    with load_on(site.api.url, name) as served:
        wait_until(lambda: served)
        os.kill(site.api.process.pid, signal.SIGHUP)
        wait_until(lambda: old.isdisjoint(site.api.children()))
        before = len(served)
        wait_until(lambda: len(served) > before + 20)


def test_slow_requests_do_not_stall_predictions(site, proxy, name):
    may_end = threading.Event()

    def slow_upload():
        yield PAINT_CSV.encode()
        may_end.wait(PATIENCE)
        yield b"red,1,EU,no\n"

    with ThreadPoolExecutor(2) as pool:
        trap = proxy.trap("model-versions/search")
        slow = [
            pool.submit(
                site.http.post, "/v1/datasets", content=slow_upload(), headers={"Content-Type": "text/csv"}
            ),
            pool.submit(site.http.get, f"/v1/models/{name}/versions"),
        ]
        trap.wait()
        assert [version_served(site.http, name) for _ in range(5)] == [1] * 5
        assert not any(request.done() for request in slow)
        may_end.set()
        trap.release()
    assert [request.result().status_code for request in slow] == [201, 200]
