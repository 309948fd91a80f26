"""What the loop answers itself, what it leaves to Flask, and how it treats a connection."""

import gzip
import http.client
import io
import socket
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import flask
import httpx
import pyarrow.csv
import pyarrow.parquet
import pytest
import uvicorn

from bnserve_service.api.forms import MOST_FORM_BYTES
from bnserve_service.app import create_app
from bnserve_service.loop import connection
from bnserve_service.loop.front import Front
from tests.examples import PAINT_CSV, RED_ROW, RED_ROW_YES
from tests.service.calls import ADMIN, answer_on, bearer, begin, near, ok, predict, refused, shares
from tests.service.routes.test_operations import total
from tests.stack import PATIENCE, wait_until


@pytest.fixture(scope="module")
def site(stack, paint):
    """A server in this process, whose app has hooks and a view of a user's own."""
    keys = {"api_key": "key-for-everything", "api_keys": "key-to-predict:predict"}
    app, seen = create_app(stack.new_store(**keys).settings), []

    @app.before_request
    def note():
        flask.g.size = len(flask.request.get_data())
        seen.append(flask.request.path)

    @app.after_request
    def tell(response):
        response.headers["X-Body-Size"] = flask.g.get("size")
        return response

    @app.post("/echo")
    def echo():
        return {"form": flask.request.form, "query": flask.request.args}

    config = uvicorn.Config(
        Front(app), http=connection.ClientConnection, ws="none", lifespan="off", log_config=None
    )
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        url = f"http://127.0.0.1:{address[1]}"
        with httpx.Client(base_url=url, headers=ADMIN, timeout=PATIENCE, trust_env=False) as client:
            wait_until(lambda: predict(client, paint, RED_ROW))
            yield SimpleNamespace(app=app, url=url, address=address, http=client, seen=seen)
        server.should_exit = True
        thread.join(PATIENCE)
    app.extensions["bnserve"].store.close()


def test_hooks_and_views_of_ones_own_work_as_in_any_flask_app(site, paint):
    answer = site.http.post(f"/v1/models/{paint}/query", content=b'{"cases": [{}]}')
    assert ("answers" in ok(answer), answer.headers["X-Body-Size"]) == (True, "15")
    assert ok(site.http.post("/echo?a=1", data={"b": "2"})) == {"form": {"b": "2"}, "query": {"a": "1"}}
    refused(site.http.post("/echo", headers=bearer("key-to-predict")), 403, "admin")


def test_the_app_is_whole_and_closed_without_the_loop(site, paint):
    plain, path = site.app.test_client(), f"/v1/models/{paint}/predict"
    assert plain.post(path, json={"rows": [RED_ROW]}).status_code == 401
    assert plain.post(path, json={"rows": [RED_ROW]}, headers=ADMIN).json == predict(
        site.http, paint, RED_ROW
    )
    assert plain.get("/readyz").json["loaded_models"] >= 1


def as_parquet(text):
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(io.BytesIO(text.encode())), file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("body", "rows", "on_loop"),
    [
        ({"json": {"rows": [RED_ROW]}}, 1, True),
        ({"json": {"rows": [RED_ROW] * 1000}}, 1000, True),
        ({"content": PAINT_CSV}, 10, True),
        ({"json": {"rows": [{}] * 4000}}, 4000, False),
        ({"json": {"rows": [RED_ROW] * 10_000}}, 10_000, False),
        ({"content": "size\n" + "1\n" * 7000}, 7000, False),
        ({"content": gzip.compress(PAINT_CSV.encode())}, 10, False),
        ({"content": as_parquet(PAINT_CSV)}, 10, False),
        ({"files": {"file": PAINT_CSV.encode()}}, 10, False),
    ],
)
def test_only_light_predictions_stay_on_the_loop_and_each_counts_once(site, paint, body, rows, on_loop):
    path = f"/v1/models/{paint}/predict"
    ok(site.http.post(path, **body))  # a kernel's first call is never on the loop
    before = total(site.http, "bnserve_predictions_total", model=paint)
    answer = site.http.post(path, **body)
    assert (len(ok(answer)["predictions"]), "X-Body-Size" not in answer.headers) == (rows, on_loop)
    assert total(site.http, "bnserve_predictions_total", model=paint) - before == rows


@pytest.mark.parametrize("question", ["query", "most-probable"])
def test_a_light_question_stays_on_the_loop_and_has_the_same_answer_in_flask(site, paint, question):
    path, body = f"/v1/models/{paint}/{question}", {"evidence": RED_ROW}
    in_flask = site.app.test_client().post(path, json=body, headers=ADMIN).json
    answer = site.http.post(path, json=body)
    assert (ok(answer), "X-Body-Size" in answer.headers) == (in_flask, False)


def test_probes_stay_on_the_loop_and_a_model_is_never_loaded_there(site, lamp):
    site.seen.clear()
    for path in ("/healthz", "/readyz", "/v2/health/ready", *[f"/v2/models/{lamp}/ready"] * 2):
        ok(site.http.get(path))
    assert site.seen == [f"/v2/models/{lamp}/ready"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs a device that is always full.")
def test_a_full_disk_is_named_and_predictions_go_on(site, paint, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: Path("/dev/full").open("w+b"))  # noqa: SIM115
    upload = site.http.post("/v1/datasets", content=PAINT_CSV * 50_000)
    long_answer = site.http.post(f"/v1/models/{paint}/predict", json={"rows": [{}] * 50_000})
    for answer in (upload, long_answer):
        refused(answer, 503, "disk is full")
    assert shares(predict(site.http, paint, *[RED_ROW] * 5000))[-1] == near(RED_ROW_YES)


def test_the_limit_on_a_forms_fields_does_not_count_its_file(site, paint):
    path, note = f"/v1/models/{paint}/predict", "x" * 100_000
    count = 2 * MOST_FORM_BYTES // len(note)
    table = f"{','.join(RED_ROW)},note\n" + f"{','.join(map(str, RED_ROW.values()))},{note}\n" * count
    assert shares(ok(site.http.post(path, files={"file": table.encode()}))) == near([RED_ROW_YES] * count)
    refused(site.http.post(path, data={"keep": [note] * count}, files={"file": b"a"}), 413, "A form")


def test_a_silent_client_is_let_go(site, monkeypatch):
    monkeypatch.setattr(connection, "SILENCE_SECONDS", 0.2)
    with socket.create_connection(site.address, 30) as in_head:
        in_head.sendall(b"GET /healthz HTTP/1.1\r\nHo")
        refused(answer_on(begin(site.url, "/v1/datasets", {**ADMIN, "Content-Length": 10})), 408, "body")
        assert in_head.recv(100) == b""


@pytest.mark.parametrize("rest", [b"X: " + b"x" * 40_000, b"X: x\r\n" * 200 + b"\r\n"], ids=["long", "many"])
def test_a_head_has_limits(site, rest):
    client = socket.create_connection(site.address, 30)
    client.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n" + rest)
    assert answer_on(client).status_code == 400


def test_an_offer_of_http2_does_not_lose_the_body(site, paint):
    client = http.client.HTTPConnection(*site.address, timeout=30)
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": "AAMAAABk"}
    client.request("POST", f"/v1/models/{paint}/predict", PAINT_CSV, {**ADMIN, **offer})
    assert client.getresponse().read().count(b'"class"') == 10
    client.close()


def test_many_rows_that_are_alike_can_be_kept_and_stored(site, paint):
    rows, path = [{**RED_ROW, "id": at} for at in range(1000)], f"/v1/models/{paint}/predict"
    answer = predict(site.http, paint, *rows, keep="id")
    assert [one["keep"]["id"] for one in answer["predictions"]] == list(range(1000))
    assert shares(answer) == near([RED_ROW_YES] * 1000)
    table = site.http.post(path, json={"rows": rows, "keep": "id"}, headers={"Accept": "text/csv"})
    assert table.text.splitlines()[-1].startswith('"999","yes"')
    assert ok(site.http.post("/v1/datasets", json={"rows": rows}), 201)["rows"] == 1000
