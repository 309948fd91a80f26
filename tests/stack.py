"""Real Redis, MLflow, worker and API processes, started as `bnserve up` starts them."""

import io
import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx

from bnserve.core.options import parse
from bnserve.learning.spec import TrainingSpec
from bnserve_cli.servers import programs
from bnserve_cli.servers.home import Home
from bnserve_store.actions.submit import TrainingRequest, submit
from bnserve_store.errors import Unavailable
from bnserve_store.jobs.records import lease_key
from bnserve_store.mlflow.datasets import Upload
from bnserve_store.settings import Settings, variable_of
from bnserve_store.store import Store
from tests.examples import ADD_ONE, PAINT_CSV

# Long enough for kernels to compile on a busy machine. Only a failing test waits this long.
PATIENCE = 180
# Timeouts that a busy machine does not reach.
LONG_TIMEOUTS = {"BNSERVE_MLFLOW_TIMEOUT_SECONDS": "30", "BNSERVE_REDIS_TIMEOUT_SECONDS": "30"}


def wait_until(condition, seconds=PATIENCE):
    """The condition's first true value. A server that does not answer yet counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(Unavailable, httpx.TransportError):
            if value := condition():
                return value
        time.sleep(0.02)
    raise TimeoutError(f"still false after {seconds} seconds")


def free_port():
    """A closed connection lingers on it for a minute, in which the system offers it to nobody else."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return server.getsockname()[1]


def answers(url):
    """Cheap enough to poll: by default httpx reads all trusted certificates for each request."""
    return httpx.get(url, timeout=PATIENCE, verify=False, trust_env=False).is_success


def plain_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("BNSERVE_")}


def upload(content, filename="table.csv", **options):
    return Upload(io.BytesIO(content.encode() if isinstance(content, str) else content), options, filename)


class Server:
    """A process and its children. `url` is set for those that speak HTTP."""

    def __init__(self, program, log, url=None):
        self.program, self.log, self.url = program, log, url
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self.program.command,
                env=self.program.environment,
                cwd=self.log.parent,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait_until(self, condition):
        def checked():
            assert self.process.poll() is None, self.log.read_text()
            return condition()

        return wait_until(checked)

    def children(self):
        listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True)
        pairs = (map(int, line.split()) for line in listing.splitlines())
        return [pid for pid, parent in pairs if parent == self.process.pid]

    def kill(self):
        if self.process.returncode is None:
            self.signal_all(signal.SIGKILL)
        self.process.wait()

    def signal_all(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    @contextmanager
    def frozen(self):
        self.signal_all(signal.SIGSTOP)
        try:
            yield
        finally:
            self.signal_all(signal.SIGCONT)


@contextmanager
def running_mlflow(folder):
    """The server has `artifacts`, the folder of its files."""
    home, port = Home(folder), free_port()
    program = programs.mlflow(port, home.database, home.artifacts, plain_environment())
    server = Server(program, home.log("mlflow"), f"http://127.0.0.1:{port}")
    server.artifacts = home.artifacts
    try:
        search = f"{server.url}/api/2.0/mlflow/registered-models/search"
        server.wait_until(lambda: answers(search))
        yield server
    finally:
        server.kill()
        home.release()


class Stack(ExitStack):
    """A Redis of its own beside some MLflow server. Keyword arguments are fields of `Settings`.

    `store` and `settings` are for use in the test's own process, and `environment` for a new one.
    """

    def __init__(self, folder, mlflow_url, **settings):
        super().__init__()
        self.folder = folder
        self._started = 0
        redis_socket = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), "redis.sock")
        servers = {"redis_url": f"unix://{redis_socket}", "mlflow_url": mlflow_url}
        self._given = {**servers, "reports": False, **settings}  # pictures take longer than most tests
        self.environment = self._environment()
        self.settings = Settings.from_environment(self.environment)
        self.store = self.new_store()
        self.redis = self._run(programs.redis(redis_socket, folder, self.environment))
        self.redis.wait_until(lambda: self.store.redis.ping() is None)

    def new_store(self, **settings):
        """A store with an empty cache, as a new process would have."""
        store = Store(Settings.from_environment(self._environment(**settings)))
        self.callback(store.close)
        return store

    def start_worker(self, wait=True, **settings):
        worker = self._run(programs.role("worker", self._environment(**settings)))
        if wait:
            worker.wait_until(lambda: "The worker is ready" in worker.log.read_text())
        return worker

    def start_api(self, **settings):
        port = free_port()
        api = self._run(
            programs.role("API", self._environment(port=port, **settings)), f"http://127.0.0.1:{port}"
        )
        api.wait_until(lambda: answers(f"{api.url}/healthz"))
        return api

    def submit(
        self, name, data=PAINT_CSV, promote="never", idempotency_key=None, allow_changes=False, **spec
    ):
        """By default, add-one naive Bayes on the paint table. `data` is a file's content, or ids."""
        defaults = {"target": "y", **(ADD_ONE if data is PAINT_CSV else {"learner": "naive_bayes"})}
        data = data if isinstance(data, list) else upload(data)
        spec = parse(TrainingSpec, {**defaults, **spec})
        return submit(self.store, TrainingRequest(name, data, spec, promote, idempotency_key, allow_changes))

    def finished(self, job_id):
        return wait_until(lambda: (job := self.store.jobs.get(job_id)).ended and job)

    def wait_for_renewal(self, job_id):
        """Until the worker that holds a job next renews its lease."""
        with self.store.redis.connect() as redis:
            assert redis.set(lease_key(job_id), "stale", xx=True, keepttl=True)
            wait_until(lambda: redis.get(lease_key(job_id)) not in (b"stale", None))

    def train(self, name, data=PAINT_CSV, **request):
        job = self.finished(self.submit(name, data, **request).id)
        assert job.status == "succeeded", job.error
        return job

    def _environment(self, **settings):
        given = {**self._given, **settings}
        own = {variable_of(name): str(value) for name, value in given.items()}
        return {**plain_environment(), **LONG_TIMEOUTS, "TMPDIR": str(self.folder), **own}

    def _run(self, program, url=None):
        self._started += 1
        server = Server(program, self.folder / f"{program.name.lower()}-{self._started}.log", url)
        self.callback(server.kill)
        return server
