"""A running service for the HTTP benchmarks, with metrics, request logs and an API key on."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from benchmarks.data import Unavailable
from bnserve_cli import Client
from tests.processes import cpu_seconds
from tests.stack import Server, Stack, running_mlflow

KEY = "benchmark"
HEADERS = {"Authorization": f"Bearer {KEY}"}
WORDS = np.array(["low", "mid", "high", "none", "peak"])


@dataclass(frozen=True)
class Served:
    stack: Stack
    mlflow: Server
    worker: Server
    api: Server
    client: Client
    http: httpx.Client


def cores() -> list[int]:
    """Servers get the first core, and the load comes from the last."""
    if not hasattr(os, "sched_getaffinity"):
        raise Unavailable("it needs Linux, to pin processes to a core and read their memory")
    return sorted(os.sched_getaffinity(0))


def pin(pid: int, core: int) -> None:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), {core})


def start_api(stack: Stack, processes: int = 1) -> Server:
    """Each process has a core of its own."""
    api = stack.start_api(api_key=KEY, api_workers=processes)
    api.wait_until(lambda: len(api.children()) == processes)
    for pid, core in zip(api.children(), cores(), strict=False):
        pin(pid, core)
    return api


@contextmanager
def served() -> Iterator[Served]:
    cores()
    with (
        tempfile.TemporaryDirectory() as folder,
        running_mlflow(Path(folder, "mlflow")) as mlflow,
        Stack(Path(folder), mlflow.url) as stack,
    ):
        worker, api = stack.start_worker(wait=False), start_api(stack)
        with (
            Client(api.url, KEY, progress=False) as client,
            httpx.Client(base_url=api.url, headers=HEADERS, timeout=600, trust_env=False) as http,
        ):
            yield Served(stack, mlflow, worker, api, client, http)


def coded_table(rows: int = 20_000, features: int = 20) -> tuple[pd.DataFrame, np.ndarray]:
    """Features of five states that each follow the class and the feature before, and the two classes."""
    rng = np.random.default_rng(0)
    classes, columns = rng.integers(2, size=rows), [rng.integers(5, size=rows)]
    while len(columns) < features:
        columns.append(
            np.where(rng.random(rows) < 0.3, (columns[-1] + classes) % 5, rng.integers(5, size=rows))
        )
    return pd.DataFrame({f"x{at}": column for at, column in enumerate(columns)}), classes


def in_words(codes: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(WORDS[codes.to_numpy()], columns=codes.columns)


def train(
    service: Served, name: str, features: pd.DataFrame, classes: np.ndarray, learner: str = "tan"
) -> None:
    """Returns once the worker is idle again, as it draws a run's pictures after the job has ended."""
    table = features.astype("category").assign(y=classes)
    service.client.train(table, name=name, target="y", learner=learner, evaluation={"folds": 0})
    pids, used = [service.worker.process.pid, *service.worker.children()], -1.0
    while (now := sum(map(cpu_seconds, pids))) > used + 0.03:
        used = now
        time.sleep(0.5)
