"""Load from wrk, on loopback. BNSERVE_BENCHMARK_SECONDS sets the length of each run."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.data import Unavailable
from benchmarks.served import HEADERS, cores
from tests.processes import cpu_seconds

SECONDS = int(os.environ.get("BNSERVE_BENCHMARK_SECONDS", 4))

_ROUNDS = 3
_SCRIPT = """
wrk.method = "POST"
wrk.body = io.open("body", "rb"):read("*a")
function done(summary, latency)
  local errors = summary.errors
  local failures = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(summary.requests, summary.duration, latency:percentile(50), latency:percentile(99), failures)
end
"""


@dataclass(frozen=True)
class Post:
    """A body that is not bytes is sent as JSON. `pid` is the process whose CPU time is to be measured."""

    url: str
    body: object
    headers: Mapping[str, str] = field(default_factory=dict)
    pid: int | None = None


@dataclass(frozen=True)
class Load:
    """Times are in seconds. `cpu` is the server's CPU time a request, which other work disturbs least."""

    requests: int
    rate: float
    median: float
    slowest_percent: float
    cpu: float


def check_installed() -> None:
    if shutil.which("wrk") is None:
        raise Unavailable("wrk is not installed")


def load(post: Post, connections: int, seconds: int = SECONDS, pinned: bool = True) -> Load:
    headers = {"Content-Type": "application/json", **HEADERS, **post.headers}
    command = [
        "wrk",
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "--timeout",
        "60s",
        "-s",
        "script.lua",
        post.url,
    ]
    command += [f"-H{name}: {value}" for name, value in headers.items()]
    if pinned:
        command = ["taskset", "-c", str(cores()[-1]), *command]
    with tempfile.TemporaryDirectory() as folder:
        body = (
            post.body
            if isinstance(post.body, bytes)
            else json.dumps(post.body, separators=(",", ":")).encode()
        )
        Path(folder, "body").write_bytes(body)
        Path(folder, "script.lua").write_text(_SCRIPT)
        before = cpu_seconds(post.pid) if post.pid else 0
        report = subprocess.check_output(command, cwd=folder, text=True)
        cpu = cpu_seconds(post.pid) - before if post.pid else 0
    requests, duration, median, slowest, failures = map(float, report.splitlines()[-1].split())
    if failures or not requests:
        raise RuntimeError(f"Requests to {post.url} failed:\n{report}")
    return Load(int(requests), requests / duration * 1e6, median / 1e6, slowest / 1e6, cpu / requests)


def best_loads(posts: list[Post], connections: int) -> list[Load]:
    """The best of a few runs of each, taken in turns so that all meet the same noise."""
    rounds = [[load(post, connections) for post in posts] for _ in range(_ROUNDS)]
    return [max(runs, key=lambda run: run.rate) for runs in zip(*rounds, strict=True)]
