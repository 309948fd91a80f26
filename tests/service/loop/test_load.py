"""No client can stall the server, fill its memory, or leave it working for nobody."""

import io
import json
import resource
import select
import socket
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bnserve.core.model import Model
from bnserve_store.actions.import_version import import_version
from tests.engine.inference.networks import grid
from tests.examples import RED_ROW, RED_ROW_YES
from tests.processes import cpu_seconds, forget_peak_memory, memory_bytes
from tests.service.calls import answer_on, begin, near, ok, predict, refused, shares
from tests.stack import PATIENCE, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells what a process uses.")

MB = 2**20
JSON = {"Content-Type": "application/json"}
CORNER = {"v195": "s0"}
# Each would take most of a minute, or far longer.
ENDLESS = {
    "query": json.dumps({"cases": [{"evidence": CORNER}] * 900, "targets": ["v0"]}).encode(),
    "predict": json.dumps({"rows": [CORNER] * 20_000}).encode(),
    "predict?keep=v195": b"v195\n" + b"s0\n" * 20_000,
}


@pytest.fixture(scope="module")
def api(stack):
    """One process, which cannot take the machine's memory even where a limit fails."""
    server = stack.start_api(api_workers=1, api_threads=16)
    [server.pid] = server.children()
    cap = memory_bytes(server.pid, "VmData") + 4000 * MB
    resource.prlimit(server.pid, resource.RLIMIT_DATA, (cap, cap))
    yield server
    server.kill()


@pytest.fixture(scope="module")
def client(api, paint):
    with httpx.Client(base_url=api.url, timeout=PATIENCE, trust_env=False) as http:
        predict(http, paint, RED_ROW)
        yield http


@pytest.fixture(scope="module")
def paint(stack):
    return stack.train(f"paint-{uuid.uuid4().hex[:8]}").model


@pytest.fixture(scope="module")
def lattice(stack, client):
    """A network on which a single case takes long. Its kernels are compiled."""
    name = f"lattice-{uuid.uuid4().hex[:8]}"
    import_version(stack.store, name, Model.of_network(grid(14), "v0"))
    ok(client.post(f"/v1/models/{name}/predict", content=b"v195\n" + b"s0\n" * 2))
    ok(client.post(f"/v1/models/{name}/query", json={"cases": [{"evidence": CORNER}], "targets": ["v0"]}))
    return name


@contextmanager
def within(api, megabytes, seconds=20):
    """The time is the server's CPU time, which a busy machine does not stretch."""
    forget_peak_memory(api.pid)
    memory, started = memory_bytes(api.pid, "VmRSS"), cpu_seconds(api.pid)
    yield
    assert (memory_bytes(api.pid, "VmHWM") - memory) / MB < megabytes
    assert cpu_seconds(api.pid) - started < seconds


def send(api, path, body, length=None, headers=()):
    connection = begin(api.url, path, {"Content-Length": length or len(body), **dict(headers)})
    connection.sendall(body)
    return connection


def until_busy(api):
    started = cpu_seconds(api.pid)
    wait_until(lambda: cpu_seconds(api.pid) > started + 0.7)


def is_idle(api):
    started = cpu_seconds(api.pid)
    time.sleep(0.3)
    return cpu_seconds(api.pid) < started + 0.02


def check_service(api, paint):
    """On new connections, as probes come."""
    with httpx.Client(base_url=api.url, timeout=30, headers={"Connection": "close"}, trust_env=False) as http:
        ok(http.get("/healthz"))
        ok(http.get("/readyz"))
        assert shares(predict(http, paint, RED_ROW)) == near([RED_ROW_YES])
        assert shares(predict(http, paint, *[RED_ROW] * 1000))[-1] == near(RED_ROW_YES)


def test_stalled_connections_and_heavy_questions_hold_up_no_probe_or_prediction(api, client, paint, lattice):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(4096, hard)), hard))
    address, path = httpx.URL(api.url), f"/v1/models/{paint}/predict"
    with within(api, 600, 60), ExitStack() as connections:
        for _ in range(250):
            connections.enter_context(socket.create_connection((address.host, address.port)))
            in_head = connections.enter_context(socket.create_connection((address.host, address.port)))
            in_head.sendall(b"POST /v1/datasets HTTP/1.1\r\nHost: loc")
            connections.enter_context(send(api, path, b'{"rows": [', 100, JSON))
            connections.enter_context(send(api, "/v1/datasets", b"a,b\n" * 100_000, 100 * MB))
        questions = [
            connections.enter_context(send(api, f"/v1/models/{lattice}/query", ENDLESS["query"]))
            for _ in range(8)
        ]
        until_busy(api)
        for _ in range(5):
            check_service(api, paint)
        ok(client.get("/v1/models"))
        assert not any(map(is_answered, questions))
    with within(api, 600, 10):
        wait_until(lambda: is_idle(api))


def is_answered(connection):
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    return bool(poller.poll(0))


def test_many_large_predictions_hold_up_no_small_one(api, client, paint):
    path, body = f"/v1/models/{paint}/predict", json.dumps({"rows": [RED_ROW] * 19_000}).encode()
    with within(api, 400), ThreadPoolExecutor(64) as pool:
        large = [pool.submit(lambda: answer_on(send(api, path, body, headers=JSON))) for _ in range(64)]
        check_service(api, paint)
    assert {one.result().content.count(b'"class"') for one in large} == {19_000}


def test_clients_that_do_not_read_hold_no_thread(api, client, paint):
    """They outnumber the threads for predictions, and no socket's buffer holds their answers."""
    body = json.dumps({"rows": [{}] * 100_000}).encode()
    with within(api, 400), ExitStack() as connections:
        path = f"/v1/models/{paint}/predict"
        deaf = [connections.enter_context(send(api, path, body, headers=JSON)) for _ in range(5)]
        wait_until(lambda: all(map(is_answered, deaf)))
        assert len(ok(client.post(path, content=body))["predictions"]) == 100_000


@pytest.mark.parametrize("route", ENDLESS)
def test_work_stops_when_its_client_leaves(api, lattice, name, route):
    with send(api, f"/v1/models/{lattice}/{route}", ENDLESS[route], headers={"X-Request-ID": name}):
        until_busy(api)
        assert name not in api.log.read_text()
    with within(api, 600, 10):
        line = wait_until(lambda: [line for line in api.log.read_text().splitlines() if name in line])[0]
        wait_until(lambda: is_idle(api))
    assert json.loads(line)["status"] == 499


def copies_in_parquet():
    file = io.BytesIO()
    table = pa.table({"colour": pa.DictionaryArray.from_arrays(np.zeros(2**17, np.int32), ["x" * 8192])})
    with pq.ParquetWriter(file, table.schema, compression="zstd", store_schema=False) as writer:
        writer.write_table(table[:1])
        writer.write_table(table)
    return file.getvalue()


def zeros_in_arrow():
    file, table = io.BytesIO(), pa.table({"size": np.zeros(150_000_000, np.int64)})
    with pa.ipc.new_stream(file, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return file.getvalue()


@pytest.mark.parametrize("make", [copies_in_parquet, zeros_in_arrow])
def test_a_small_file_that_stands_for_gigabytes_is_refused(api, client, paint, make):
    file = make()
    with within(api, 200):
        for path in (f"/v1/models/{paint}/predict", f"/v1/models/{paint}/evaluate", "/v1/datasets"):
            refused(client.post(path, content=file), 413, "limit")


def test_a_table_that_stands_for_gigabytes_of_text_is_not_exported(api, client, name):
    parents = [f"p{at}" for at in range(23)]
    text = "".join(f"variable {node} {{ type discrete [ 2 ] {{ yes, no }}; }}" for node in [*parents, "c"])
    text += "".join(f"probability ( {node} ) {{ table 0.5, 0.5; }}" for node in parents)
    text += f"probability ( c | {', '.join(parents)} ) {{ default 0.5, 0.5; }}"
    ok(client.post(f"/v1/models/{name}/import", content=text), 201)
    ok(client.get(f"/v2/models/{name}/ready"))
    with within(api, 300):
        refused(client.get(f"/v1/models/{name}/export", params={"format": "bif"}), 413, "text")


@pytest.mark.parametrize(
    ("route", "key"), [("predict", b"rows"), ("query", b"cases"), ("invocations", b"instances")]
)
def test_millions_of_empty_objects_are_refused_before_they_are_parsed(api, client, paint, route, key):
    body = b'{"%b":[%b{}]}' % (key, b"{}," * 22_000_000)
    with within(api, 300):
        answer = client.post(f"/v1/models/{paint}/{route}", content=body, headers=JSON)
    assert (answer.status_code, "1,000,000 rows" in answer.text) == (413, True)


@pytest.mark.parametrize("accept", ["application/json", "text/csv"])
def test_many_kept_columns_on_empty_rows_take_little_memory(api, client, paint, accept):
    path, keep = f"/v1/models/{paint}/predict", [f"k{at}" for at in range(400)]
    rows = [{**RED_ROW, **dict.fromkeys(keep, 1)}, *[{}] * 20_000]
    with within(api, 200):
        refused(client.post(path, json={"rows": rows[1:], "keep": keep}), 422, "No row has", "k0")
        refused(client.post(path, json={"rows": rows * 3, "keep": keep}), 413, "kept")
        answer = client.post(path, json={"rows": rows, "keep": keep}, headers={"Accept": accept})
    assert answer.status_code == 200
    assert answer.content.count(b'"k399"' if "json" in accept else b"\n") in (20_001, 20_002)
