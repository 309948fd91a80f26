"""Metrics, outages, a full queue, slow requests and restarts."""

import re
import signal
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.examples import ADD_ONE, PAINT_CSV, RED_ROW, RED_ROW_YES, paint_rows
from tests.service.calls import ADMIN, answer_on, begin, near, ok, predict, refused, shares, train
from tests.stack import PATIENCE, Stack, wait_until


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def total(client, name, **labels):
    return sum(
        one.value for one in samples(client) if one.name == name and labels.items() <= one.labels.items()
    )


@pytest.fixture(scope="module")
def lonely(mlflow_server, tmp_path_factory):
    """An API with a Redis of its own, no worker, a short queue and few threads."""
    with Stack(tmp_path_factory.mktemp("lonely"), mlflow_server.url, max_queue=1, api_threads=4) as stack:
        api = stack.start_api()
        with httpx.Client(base_url=api.url, timeout=PATIENCE, trust_env=False) as client:
            yield stack, api, client


def test_metrics_are_summed_over_the_processes(http, guarded, guarded_api, name):
    train(http, name)
    route = {"route": "/v1/models/<ref>/predict"}
    before = total(guarded, "bnserve_requests_total", **route, status="200")
    rows, sent = [RED_ROW, {"colour": None, "size": 3, "zone": "Mars"}], 0
    while (
        total(guarded, "bnserve_predictions_total", model=name) < 20
        or len(serving_pids(guarded_api, name)) < 2
    ):
        with ThreadPoolExecutor(8) as pool:
            sent += len(list(pool.map(lambda _: predict(guarded, name, *rows), range(8))))
        assert sent < 5000
    assert total(guarded, "bnserve_requests_total", **route, status="200") - before == sent
    assert total(guarded, "bnserve_request_seconds_count", **route) >= sent
    for metric, labels in [
        ("predictions", {"class": "yes"}),
        ("predictions", {"class": "no"}),
        ("gaps", {}),
        ("unseen_values", {}),
    ]:
        assert total(guarded, f"bnserve_{metric}_total", model=name, **labels) == sent
    wait_until(lambda: total(guarded, "bnserve_cache_models") >= 2)
    assert total(guarded, "bnserve_job_seconds_count", status="succeeded") >= 1


def serving_pids(api, model):
    return set(re.findall(rf'"pid":(\d+).*/{model}/predict', api.log.read_text()))


def test_requests_cannot_add_label_values(http, name):
    http.get(f"/{name}")
    http.request("PURGE", f"/v1/models/{name}")
    http.post(f"/v1/models/{name}/predict", json={"rows": [{}]})
    text = http.get("/metrics").text
    assert name not in text and "PURGE" not in text
    train(
        http, name, [{"x": f"x{at % 40}", "y": f"y{at % 40}"} for at in range(400)], evaluation={"folds": 0}
    )
    predict(http, name, *({"x": f"x{at}"} for at in range(40)))
    assert total(http, "bnserve_predictions_total", model=name) == 40
    assert total(http, "bnserve_predictions_total", model=name, **{"class": "(other)"}) == 15


def test_a_job_waits_for_a_worker_in_a_bounded_queue(lonely, name):
    _, _, client = lonely
    refused(client.get(f"/v1/jobs/{uuid.uuid4().hex}"), 404, "no job")
    request = {"name": name, "target": "y", "rows": paint_rows(), **ADD_ONE}
    url = f"/v1/jobs/{ok(client.post('/v1/train', json=request), 202)['id']}"
    assert ok(client.get(url))["status"] == "queued"
    assert total(client, "bnserve_queue_depth") == 1
    full = client.post("/v1/train", json=request)
    refused(full, 429)
    assert int(full.headers["Retry-After"]) > 0
    refused(client.delete(url), 409)
    assert ok(client.post(f"{url}/cancel"))["status"] == "cancelled"
    assert ok(client.get("/v1/jobs", params={"status": "queued"}))["items"] == []
    assert client.delete(url).status_code == 204


def test_stalled_uploads_hold_no_threads(lonely, paint):
    _, api, client = lonely
    with ExitStack() as uploads:
        head = {"Content-Length": len(PAINT_CSV), "Content-Type": "text/csv"}
        stalled = []
        for path in ("/v1/datasets", "/v1/datasets", f"/v1/models/{paint}/predict"):
            stalled.append(uploads.enter_context(begin(api.url, path, {**head, "Expect": "100-continue"})))
            assert stalled[-1].recv(100).startswith(b"HTTP/1.1 100")
        assert shares(predict(client, paint, RED_ROW)) == near([RED_ROW_YES])
        ok(client.get("/v1/learners"))
        ok(client.get("/healthz"))
        for connection in stalled:
            connection.sendall(PAINT_CSV.encode())
        assert [answer_on(connection).status_code for connection in stalled] == [201, 201, 200]


def test_without_redis_predictions_go_on_and_the_rest_says_when_to_retry(lonely, paint, name):
    stack, _, client = lonely
    predict(client, paint, RED_ROW)
    wait_until(lambda: ok(client.get("/readyz"))["status"] == "ready")
    stack.redis.kill()
    try:
        for response in (
            client.get("/v1/jobs"),
            client.post("/v1/train", json={"name": name, "target": "y", "rows": paint_rows()}),
        ):
            refused(response, 503, "Redis")
            assert int(response.headers["Retry-After"]) > 0
        assert shares(predict(client, paint, RED_ROW)) == near([RED_ROW_YES])
        wait_until(lambda: ok(client.get("/readyz"))["status"] == "degraded")
        assert [one.value for one in samples(client) if one.name == "bnserve_redis_up"] == [0]
    finally:
        stack.redis.start()
    wait_until(lambda: client.get("/v1/jobs").is_success)


def test_a_restart_and_a_promotion_under_load_drop_no_request(http, guarded_api, guarded, name):
    train(http, name)
    train(http, name, [{**row, "y": {"yes": "no", "no": "yes"}[row["y"]]} for row in paint_rows()], **ADD_ONE)
    expected, versions, stop = {1: RED_ROW_YES, 2: 1 - RED_ROW_YES}, [], threading.Event()

    def keep_asking():
        with httpx.Client(
            base_url=guarded_api.url, headers=ADMIN, timeout=PATIENCE, trust_env=False
        ) as client:
            while not stop.wait(0.005):
                answer = predict(client, name, RED_ROW, RED_ROW)
                assert shares(answer) == near([expected[answer["version"]]] * 2)
                versions.append(answer["version"])

    old = set(guarded_api.children())
    with ThreadPoolExecutor(3) as pool:
        askers = [pool.submit(keep_asking) for _ in range(3)]
        try:
            wait_until(lambda: len(versions) > 10)
            guarded_api.process.send_signal(signal.SIGHUP)
            wait_until(lambda: len(now := set(guarded_api.children())) == 2 and not now & old)
            ok(guarded.put(f"/v1/models/{name}/aliases/champion", json={"version": 2}))
            wait_until(lambda: versions[-30:] == [2] * 30 or any(asker.done() for asker in askers))
        finally:
            stop.set()
    assert [asker.result() for asker in askers] == [None] * 3


def test_sigterm_lets_a_request_finish(lonely, paint):
    stack, _, _ = lonely
    api = stack.start_api()
    head = {"Content-Length": len(PAINT_CSV), "Content-Type": "text/csv", "Expect": "100-continue"}
    connection = begin(api.url, f"/v1/models/{paint}/predict", head)
    assert connection.recv(100).startswith(b"HTTP/1.1 100")
    api.process.terminate()
    wait_until(lambda: "Handling signal: term" in api.log.read_text())
    connection.sendall(PAINT_CSV.encode())
    assert len(ok(answer_on(connection))["predictions"]) == 10
    assert api.process.wait(PATIENCE) == 0
