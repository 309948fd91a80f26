"""One-row predictions with the log on, beside MLServer; and memory and look-ups over a million of them."""

from benchmarks import wrk
from benchmarks.mlserver_peer import mlserver
from benchmarks.served import Served, coded_table, in_words, served, train
from benchmarks.serving import CONNECTIONS, Target, peer_matrix, rate_and_cpu
from benchmarks.timing import Row, timed
from benchmarks.wrk import Post, best_loads, load
from tests.processes import memory_bytes

REQUESTS = 1_000_000


def run() -> list[Row]:
    wrk.check_installed()
    codes, classes = coded_table()
    body = {"rows": in_words(codes[:1]).to_dict("records")}
    with served() as service:
        for name in ("counted", "logged"):
            train(service, name, in_words(codes), classes)
        service.client.set_logging("logged")
        api = Target(service.api.url, *service.api.children())
        counted, logged = (api.post(f"/v1/models/{name}/predict", body) for name in ("counted", "logged"))
        with mlserver(codes, classes) as server:
            peer = peer_matrix(Target(server.url, server.process.pid), codes[:1])
            theirs, off, on = best_loads([peer, counted, logged], CONNECTIONS)
        rows = rate_and_cpu("One row a request, with drift counts", off, theirs, 5)
        rows += rate_and_cpu("The same with the prediction log", on, theirs, 4)
        return rows + _long_run(service, logged)


def _long_run(service: Served, post: Post) -> list[Row]:
    client = service.client
    first_id = client.predict("logged", post.body["rows"])["prediction_id"][0]
    before, sent, memory = client.logging("logged")["logged"], 0, []
    while sent < REQUESTS:
        sent += load(post, CONNECTIONS, 10).requests
        memory.append(
            [
                memory_bytes(pid, "VmRSS") / 1e6
                for pid in (post.pid, service.worker.process.pid, service.stack.redis.process.pid)
            ]
        )
    state, third = client.logging("logged"), len(memory) // 3
    rows = [
        Row("Requests answered", sent, ""),
        Row("Rows logged", state["logged"] - before, ""),
        Row("Rows lost", state["lost"], ""),
    ]
    for name, sizes in zip(("API", "worker", "Redis"), zip(*memory, strict=True), strict=True):
        rows.append(Row(f"Most memory of the {name}, in the first third", max(sizes[:third]), "MB"))
        rows.append(Row(f"Most memory of the {name}, in the last third", max(sizes[-third:]), "MB"))
    stored = sum(file.stat().st_size for file in service.mlflow.artifacts.rglob("*.parquet"))
    client.prediction("logged", first_id)  # which first moves the rest out of Redis
    return [
        *rows,
        Row("Stored for each row (all alike)", stored / state["logged"], "bytes"),
        Row("Looking up the first id", timed(lambda: client.prediction("logged", first_id))[0]),
        Row(
            "Adding an outcome for it",
            timed(lambda: client.add_outcomes("logged", [{"id": first_id, "y": 1}]))[0],
        ),
        Row("Performance", timed(lambda: client.performance("logged"))[0]),
    ]
