"""A real `bnserve up` with an API key, and the command line that talks to it."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from benchmarks.served import HEADERS, KEY, cores
from tests.stack import free_port, plain_environment

BNSERVE = Path(sys.executable).with_name("bnserve")


@dataclass(frozen=True)
class Launched:
    pid: int
    http: httpx.Client
    mlflow_url: str
    start_seconds: float

    def train(self, path: Path, name: str, target: str, **fields: str) -> dict:
        """The finished job."""
        start = time.perf_counter()
        with path.open("rb") as file:
            form = {"name": name, "target": target, **fields}
            job = self.http.post("/v1/train", data=form, files={"file": file}).raise_for_status().json()
        while job["status"] in ("queued", "running"):
            time.sleep(0.01 + (time.perf_counter() - start) / 50)
            job = self.http.get(f"/v1/jobs/{job['id']}").json()
        if job["status"] != "succeeded":
            raise RuntimeError(job["error"])
        return job


def command(url: object, *arguments: object) -> None:
    environment = {**plain_environment(), "BNSERVE_URL": str(url), "BNSERVE_API_KEY": KEY}
    done = subprocess.run([BNSERVE, *map(str, arguments)], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)


@contextmanager
def up(home: Path) -> Iterator[Launched]:
    port, ui_port = free_port(), free_port()
    line = [BNSERVE, "up", "--home", home, "--port", str(port), "--ui-port", str(ui_port)]
    environment, start = {**plain_environment(), "BNSERVE_API_KEY": KEY}, time.perf_counter()
    with subprocess.Popen(line, env=environment, stdout=subprocess.PIPE) as process:
        try:
            if not any(b"is ready" in text for text in process.stdout):
                raise RuntimeError("bnserve up did not start")
            seconds, url = time.perf_counter() - start, f"http://127.0.0.1:{port}"
            with httpx.Client(base_url=url, headers=HEADERS, timeout=600, trust_env=False) as http:
                yield Launched(process.pid, http, f"http://127.0.0.1:{ui_port}", seconds)
        finally:
            process.terminate()
            process.communicate()


@contextmanager
def one_core() -> Iterator[None]:
    """For this process and all that it starts."""
    usual = cores()
    os.sched_setaffinity(0, usual[:1])
    try:
        yield
    finally:
        os.sched_setaffinity(0, usual)
