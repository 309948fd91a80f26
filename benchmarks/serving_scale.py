"""The API as it grows: a second process, a million requests, a thousand models, and its memory.

BNSERVE_BENCHMARK_REQUESTS and BNSERVE_BENCHMARK_MODELS set those two sizes.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import wrk
from benchmarks.served import Served, coded_table, in_words, served, start_api, train
from benchmarks.timing import Row, best_time
from benchmarks.wrk import Post, load
from bnserve_store.actions.import_version import import_version

REQUESTS = int(os.environ.get("BNSERVE_BENCHMARK_REQUESTS", 1_000_000))
MODELS = int(os.environ.get("BNSERVE_BENCHMARK_MODELS", 1000))
PREDICT = "/v1/models/tan/predict"


def run() -> list[Row]:
    wrk.check_installed()
    codes, classes = coded_table()
    body = {"rows": in_words(codes[:1]).to_dict("records")}
    with served() as service:
        train(service, "tan", in_words(codes), classes)
        post = Post(service.api.url + PREDICT, body)
        return [
            *steady_memory(service, post),
            *memory_by_process(service),
            second_process(service, post),
            beside_slow_work(service, post),
            *listing(service),
        ]


def megabytes(pid: int, field: str = "Rss") -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) / 1000


def steady_memory(service: Served, post: Post) -> list[Row]:
    [pid] = service.api.children()
    load(post, 16)
    before, done = megabytes(pid), 0
    while done < REQUESTS:
        done += load(post, 16).requests
    return [
        Row("An API process's resident memory, warm", before, "MB"),
        Row(f"The same, {done:,} requests later", megabytes(pid), "MB"),
    ]


def memory_by_process(service: Served) -> list[Row]:
    """A page that several processes share is split among them."""
    servers = {
        "API": service.api,
        "worker": service.worker,
        "MLflow": service.mlflow,
        "Redis": service.stack.redis,
    }
    return [
        Row(f"Memory: {name}{role}", sum(megabytes(pid, "Pss") for pid in pids), "MB")
        for name, server in servers.items()
        for role, pids in (("", [server.process.pid]), (", its children", server.children()))
        if pids
    ]


def second_process(service: Served, post: Post) -> Row:
    """wrk may use any core, so on a machine with two it takes time from the second process."""
    api = start_api(service.stack, processes=2)
    one, two = (
        max(load(Post(url + PREDICT, post.body), 32, pinned=False).rate for _ in range(3))
        for url in (service.api.url, api.url)
    )
    api.kill()
    return Row(
        "One-row predictions, two API processes", two, "a second", "one process", one, higher_is_better=True
    )


def beside_slow_work(service: Served, post: Post) -> Row:
    batch = Post(f"{service.api.url}/v1/models/tan/query", {"cases": [{}] * 1000})
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(load, batch, 1, wrk.SECONDS + 1)
        median = load(post, 1).median
    return Row(f"Median one-row latency beside queries of {slow.result().median:.2f} s", median)


def listing(service: Served) -> list[Row]:
    store = service.stack.store
    model = store.cache.get("tan").net.model
    for number in range(MODELS - 1):
        import_version(store, f"copy-{number}", model)
    first_page = best_time(lambda: service.http.get("/v1/models").raise_for_status(), 3)
    return [
        Row(f"List the first page of {MODELS:,} models", first_page),
        Row(f"List all {MODELS:,} models", best_time(service.client.models, 3)),
    ]
