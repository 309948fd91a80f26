"""The manifests' pods as plain processes.

Each pod has a loopback address, which stands in for its Service's name and for 0.0.0.0, and folders of
its own, which stand in for its volumes. Commands, ports, probes and all variables but two timeouts are
the manifests' own.
"""

import os
import random
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from bnserve_cli import Client
from bnserve_cli.servers.children import Program
from tests.deployment.manifests import port_number
from tests.deployment.tools import SEARCH_PATH, tool
from tests.skipping import unavailable
from tests.stack import LONG_TIMEOUTS, Server, answers

SECRET_KEYS = ("BNSERVE_API_KEY", "REDIS_PASSWORD", "POSTGRES_PASSWORD")


class Topology(ExitStack):
    """`image` runs the containers of bnserve's image in it, and not from this environment."""

    def __init__(self, manifests, image=None, **other_secrets):
        super().__init__()
        if sys.platform != "linux":
            unavailable("Only Linux has a loopback address for each pod.")
        self.manifests, self.image = manifests, image
        self.secrets = {"bnserve": {key: secrets.token_hex(16) for key in SECRET_KEYS}, **other_secrets}
        self.login = ("anyone", self.secrets["bnserve"]["BNSERVE_API_KEY"])  # for MLflow's UI
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        self.folder.chmod(0o755)  # PostgreSQL may run as another user
        self._network = f"127.{random.SystemRandom().randrange(1, 255)}.{os.getpid() % 256}"
        self._count = 0
        self.redis, self.postgres, self.mlflow = map(self._pod, ("redis", "postgres", "mlflow"))
        self.apis = [self._pod("api"), self._pod("api")]
        self.workers = [self._pod("worker"), self._pod("worker")]

    def start(self, *pods):
        """By default all of them, in an order that is no help to those that need others."""
        pods = pods or (*self.apis, *self.workers, self.redis, self.postgres, self.mlflow)
        for pod in pods:
            pod.start()
        for pod in pods:
            pod.wait_until_ready()

    def client(self, api):
        return self.enter_context(Client(api.url, self.secrets["bnserve"]["BNSERVE_API_KEY"], progress=False))

    def with_addresses(self, text):
        for name, pod in {"redis": self.redis, "postgres": self.postgres, "mlflow": self.mlflow}.items():
            for port in self.manifests.of_kind("Service")[name]["spec"]["ports"]:
                target = port_number(pod.container, port["targetPort"])
                text = re.sub(rf"\b{name}:{port['port']}\b", f"{pod.address}:{target}", text)
        return text

    def _pod(self, name):
        self._count += 1
        kind = {"redis": RedisPod, "postgres": PostgresPod}.get(name, Pod)
        return kind(self, name, f"{self._network}.{self._count}", self.folder / f"{name}-{self._count}")


class Pod:
    def __init__(self, topology, name, address, folder):
        self.topology, self.address, self.folder = topology, address, folder
        self.spec = topology.manifests.pods[name]["spec"]
        (self.container,) = self.spec["containers"]
        self.volumes = {
            mount["mountPath"]: folder / mount["name"] for mount in self.container["volumeMounts"]
        }
        self.image = topology.image if self.container["image"].startswith("bnserve:") else None
        for volume in self.volumes.values():
            volume.mkdir(parents=True)
            volume.chmod(0o777)

    @property
    def url(self):
        return f"http://{self.address}:{port_number(self.container, 'http')}"

    def start(self):
        for container in self.spec.get("initContainers", ()):
            done = self._complete(self._program(container))
            assert done.returncode == 0, done.stderr.decode()
        self.server = Server(self._program(self.container), self.folder / "log")
        self.topology.callback(self.server.kill)

    def stop(self):
        """As Kubernetes does. Returns the exit code."""
        self.server.process.terminate()
        return self.server.process.wait(self.spec.get("terminationGracePeriodSeconds", 30))

    def wait_until_ready(self):
        for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
            if kind in self.container:
                self.server.wait_until(lambda kind=kind: self.passes(kind))

    def passes(self, kind):
        match self.container[kind]:
            case {"exec": {"command": command}}:
                return self.execute(*command).returncode == 0
            case {"httpGet": {"path": path, "port": port}}:
                url = f"http://{self.address}:{port_number(self.container, port)}{path}"
                return answers(url)
            case probe:
                address = (self.address, port_number(self.container, probe["tcpSocket"]["port"]))
                with socket.socket() as connection:
                    return connection.connect_ex(address) == 0

    def execute(self, *command, **options):
        """As `kubectl exec` does."""
        return self._complete(self._program(self.container, command), **options)

    def must(self, *command, **options):
        done = self.execute(*command, **options)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    def _complete(self, program, **options):
        return subprocess.run(
            program.command, env=program.environment, cwd=self.folder, capture_output=True, **options
        )

    def _program(self, container, command=None):
        manifests, given = self.topology.manifests, self.topology.secrets
        variables = LONG_TIMEOUTS | {
            name: self._local(value) for name, value in manifests.environment(container, given).items()
        }
        arguments = [self._local(part) for part in command or manifests.command(container, given)]
        if self.image:
            return self.image.program(
                arguments, variables, self.volumes, entrypoint=not command and "command" not in container
            )
        temporary = str(self.volumes.get("/tmp", self.folder))
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(("NUMBA_", "OPENBLAS_", "PYTHON"))
        }
        variables = {**inherited, "PATH": SEARCH_PATH, "HOME": temporary, "TMPDIR": temporary, **variables}
        return self._plain(arguments, variables)

    def _plain(self, arguments, variables):
        return Program(self.container["name"], [tool(arguments[0]), *arguments[1:]], variables)

    def _local(self, text):
        if text in ("0.0.0.0", "127.0.0.1"):
            return self.address
        if not self.image:
            mounts = "|".join(map(re.escape, self.volumes))
            text = re.sub(rf"(?<!\S)({mounts})\b", lambda match: str(self.volumes[match[1]]), text)
        return self.topology.with_addresses(text)


class RedisPod(Pod):
    def _plain(self, arguments, variables):
        name, *rest = arguments
        option = {"redis-server": "--bind", "redis-cli": "-h"}[name]
        return super()._plain([name, option, self.address, *rest], variables)


class PostgresPod(Pod):
    """Does what the image's entrypoint does with the same variables."""

    def start(self):
        variables = self._program(self.container).environment
        is_new = not Path(variables["PGDATA"]).exists()
        if is_new:
            password = self.volumes["/tmp"] / "password"
            password.write_text(variables["POSTGRES_PASSWORD"])
            password.chmod(0o644)
            options = ["--no-sync", "--auth-host=scram-sha-256", "--auth-local=trust", "--encoding=UTF8"]
            self.must("initdb", *options, f"--username={variables['POSTGRES_USER']}", f"--pwfile={password}")
        super().start()
        # If it were killed, it would leave its shared memory behind.
        self.topology.callback(self.server.process.wait)
        self.topology.callback(self.server.process.send_signal, signal.SIGQUIT)
        self.wait_until_ready()
        if is_new:
            self.must("createdb", "--username", variables["POSTGRES_USER"], variables["POSTGRES_DB"])

    def _plain(self, arguments, variables):
        sockets = str(self.volumes["/var/run/postgresql"])
        name, *rest = arguments or ["postgres", "-h", self.address, "-k", sockets]
        # PostgreSQL refuses to run as root.
        user = ["setpriv", "--reuid=nobody", "--clear-groups", "--regid=65534"] if os.geteuid() == 0 else []
        return super()._plain([*user, tool(name), *rest], {**variables, "PGHOST": sockets})
