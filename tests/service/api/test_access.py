"""Keys, scopes, web pages, and limits of size."""

import gzip
import json
import socket

import httpx
import pytest

from bnserve.errors import BnserveError
from bnserve_service.app import create_app
from bnserve_store.settings import Settings
from tests.examples import PAINT_CSV, RED_ROW
from tests.service.calls import ADMIN, GUARDED, answer_on, bearer, begin, ok, refused
from tests.stack import PATIENCE

OPEN_TO_ALL = {
    "/healthz",
    "/readyz",
    "/v2/health/live",
    "/v2/health/ready",
    "/ping",
    "/health",
    "/version",
    "/v1/models/1/version",
}


@pytest.fixture(scope="module")
def stranger(guarded_api):
    with httpx.Client(base_url=guarded_api.url, timeout=PATIENCE, trust_env=False) as client:
        yield client


def test_every_route_but_the_probes_needs_a_key(stranger):
    answered = set()
    for template, operations in ok(stranger.get("/openapi.json"))["paths"].items():
        path = "/".join("1" if part.startswith("{") else part for part in template.split("/"))
        for method in operations.keys() - {"parameters"}:
            if stranger.request(method, path).status_code != 401:
                answered.add(path)
    assert answered == OPEN_TO_ALL


@pytest.mark.parametrize(
    "header", ["", "Bearer", "Bearer key-for", "Basic key-for-everything", "Bearer kéy".encode()]
)
def test_a_wrong_key_is_refused(stranger, header):
    response = stranger.get("/v1/models", headers={"Authorization": header})
    refused(response, 401, "key")
    assert response.headers["WWW-Authenticate"].lower() == "bearer"


def test_a_key_does_only_what_its_scopes_allow(stranger, paint):
    def statuses(key):
        send = lambda method, path, **body: stranger.request(method, path, headers=bearer(key), **body)  # noqa: E731
        return [
            send("GET", f"/v1/models/{paint}").status_code,
            send("POST", f"/v1/models/{paint}/predict", json={"rows": [RED_ROW]}).status_code,
            send("POST", "/v1/datasets", content=PAINT_CSV).status_code,
            send("PUT", f"/v1/models/{paint}/aliases/champion", json={"version": 1}).status_code,
            send("DELETE", "/v1/models/nobody").status_code,
        ]

    assert statuses("key-to-predict") == [200, 200, 403, 403, 403]
    assert statuses("key-to-train") == [200, 403, 201, 403, 403]
    assert statuses("key-for-everything") == [200, 200, 201, 200, 404]


def test_an_address_beyond_loopback_needs_a_key():
    with pytest.raises(BnserveError, match="BNSERVE_API_KEY"):
        create_app(Settings(host="0.0.0.0"))


def test_web_pages_are_kept_out(http, api, guarded):
    for host in ("example.org", "127.0.0.1.example.org", "localhost.example.org:80", "[::1"):
        refused(http.get("/v1/learners", headers={"Host": host}), 400, "host")
    for origin in ("https://example.org", "null", "http://127.0.0.1:1"):
        refused(http.post("/v1/datasets", content=PAINT_CSV, headers={"Origin": origin}), 403, origin)
    for headers in ({"Origin": api.url}, {"Host": "localhost:8000"}, {"Host": "[::1]:8000"}):
        ok(http.get("/v1/learners", headers=headers))
    ok(guarded.get("/v1/learners", headers={"Host": "bn.example.org", "Origin": "https://bn.example.org"}))


@pytest.mark.parametrize(
    ("path", "media_type", "limit"),
    [
        ("/v1/datasets", "text/csv", "200,000"),
        ("/v1/train", "multipart/form-data; boundary=x", "200,000"),
        ("/v1/models/{}/import", "text/plain", "200,000"),
        ("/v1/models/{}/predict", "text/csv", "200,000"),
        ("/v1/models/{}/predict", "application/json", "20,000"),
        ("/v1/models/{}/query", "application/json", "20,000"),
    ],
)
def test_a_large_body_is_refused_before_its_end(guarded_api, paint, path, media_type, limit):
    path, headers = path.format(paint), {**ADMIN, "Content-Type": media_type}
    refused(answer_on(begin(guarded_api.url, path, {**headers, "Content-Length": 10**12})), 413, limit)
    endless = begin(guarded_api.url, path, {**headers, "Transfer-Encoding": "chunked"})
    part = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + b"a,b\n" * 2**19
    endless.sendall(b"%x\r\n%b\r\n" % (len(part), part))
    refused(answer_on(endless), 413, limit)


def test_a_client_that_sends_it_all_still_reads_the_refusal(guarded):
    refused(guarded.post("/v1/datasets", content=b"a,b\n" * 5_000_000), 413, "200,000")


def test_limits_hold_for_rows_unpacked_files_and_answers(guarded, paint):
    base = f"/v1/models/{paint}"
    ok(guarded.post(f"{base}/predict", json={"rows": [{}] * GUARDED["max_rows"]}))
    refused(guarded.post(f"{base}/predict", json={"rows": [{}] * 51}), 413, "51", "50")
    refused(guarded.post(f"{base}/query", json={"cases": [{}] * 51}), 413, "51")
    packed = gzip.compress(b"colour,size\n" + b"red,1\n" * 100_000)
    for path in ("/v1/datasets", f"{base}/predict"):
        refused(guarded.post(path, content=packed), 413, "unpacked")
    refused(guarded.post(f"{base}/predict", content=b"colour,size\n" + b"red,1\n" * 10_000), 413, "answer")


@pytest.mark.parametrize("framing", ["length", "chunks"])
def test_an_upload_that_is_cut_short_is_not_kept(api, http, framing):
    before, content = ok(http.get("/v1/datasets")), PAINT_CSV.replace("zone", framing).encode()
    if framing == "length":
        connection = begin(api.url, "/v1/datasets", {"Content-Length": len(content) + 100})
        connection.sendall(content)
    else:
        connection = begin(api.url, "/v1/datasets", {"Transfer-Encoding": "chunked"})
        connection.sendall(b"%x\r\n%b\r\n" % (len(content), content))
    connection.shutdown(socket.SHUT_WR)
    refused(answer_on(connection), 400, "body")
    assert ok(http.get("/v1/datasets")) == before


def test_logs_are_json_with_request_ids_and_no_secrets(guarded_api, guarded, paint, name):
    url = f"/v1/models/{paint}/predict"
    answer = guarded.post(url, json={"rows": [{"colour": "SECRET"}]}, headers={"X-Request-ID": name})
    assert answer.headers["X-Request-ID"] == name
    refusal = guarded.post(
        url, json={"rows": [{"SECRET": 1}]}, params={"keep": "SECRET"}, headers={"X-Request-ID": "a b"}
    )
    assert answer_on(begin(guarded_api.url, url, {"Authorization SECRET": "x"})).status_code == 400
    text = guarded_api.log.read_text()
    lines = {line.get("request_id"): line for line in map(json.loads, text.splitlines())}
    assert (lines[name]["path"], lines[name]["status"]) == (url, 200)
    assert lines[refusal.json()["request_id"]]["status"] == 422
    assert "SECRET" not in text and "key-" not in text and "a b" not in lines
