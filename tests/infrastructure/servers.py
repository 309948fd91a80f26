"""Servers as other people run them, each on a loopback port of its own."""

import socket
import socketserver
import sys
import threading
from contextlib import contextmanager, suppress

import redis

from bnserve_cli.servers.children import Program
from tests.deployment.tools import run, tool
from tests.stack import Server, answers, free_port, plain_environment


class Authority:
    """A company's own certificate authority in `ca`, and the `certificate` and `key` it gave to 127.0.0.1."""

    def __init__(self, folder):
        self.ca, self.certificate, self.key = (
            str(folder / name) for name in ("ca.pem", "own.pem", "own.key")
        )
        new = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
        authority = ["-subj", "/CN=authority", "-addext", "keyUsage=keyCertSign"]
        run("openssl", *new, *authority, "-keyout", folder / "ca.key", "-out", self.ca)
        signed = ["-subj", "/CN=server", "-CA", self.ca, "-CAkey", folder / "ca.key"]
        uses = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
        run("openssl", *new, *signed, *uses, "-keyout", self.key, "-out", self.certificate)


def start_redis(folder, tls=None, **options):
    """It has a `port`, and a `client` that needs no TLS."""
    port, own_port = free_port(), free_port()
    folder = folder / f"redis-{port}"
    folder.mkdir()
    given = {"bind": "127.0.0.1", "port": port, "save": "", "repl_diskless_sync_delay": 0, **options}
    if tls is not None:
        files = {"tls_cert_file": tls.certificate, "tls_key_file": tls.key, "tls_ca_cert_file": tls.ca}
        given |= {"port": own_port, "tls_port": port, **files}
    arguments = [
        part for name, value in given.items() for part in (f"--{name.replace('_', '-')}", str(value))
    ]
    server = Server(Program("Redis", [tool("redis-server"), *arguments], {}), folder / "log")
    server.port = port
    server.client = redis.Redis("127.0.0.1", given["port"], password=options.get("requirepass"), protocol=2)
    server.wait_until(lambda: "Ready to accept" in server.log.read_text())
    return server


class Address(socketserver.ThreadingTCPServer):
    """One port that leads to `target`. As with a name in DNS, open connections stay where they are."""

    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target, self.port = target, self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as other:
            threading.Thread(target=_copy, args=(other, self.request), daemon=True).start()
            _copy(self.request, other)


def _copy(source, destination):
    with suppress(OSError):
        while data := source.recv(2**16):
            destination.sendall(data)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_RDWR)


@contextmanager
def stock_mlflow(folder, *flags, tls=None, **variables):
    """MLflow's own `mlflow server`, with its database and its `artifacts` in the folder."""
    port = free_port()
    options = "--lifespan off --no-access-log"
    if tls is not None:
        options += f" --ssl-certfile {tls.certificate} --ssl-keyfile {tls.key}"
    stores = ["--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    stores += ["--artifacts-destination", str(folder / "artifacts")]
    server_options = ["--port", str(port), "--workers", "1", "--uvicorn-opts", options]
    environment = {
        **plain_environment(),
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        **variables,
    }
    program = Program(
        "MLflow", [sys.executable, "-m", "mlflow", "server", *stores, *server_options, *flags], environment
    )
    server = Server(program, folder / "mlflow.log", f"{'https' if tls else 'http'}://127.0.0.1:{port}")
    server.artifacts = folder / "artifacts"
    try:
        server.wait_until(lambda: answers(f"{server.url}/health"))
        yield server
    finally:
        server.kill()
