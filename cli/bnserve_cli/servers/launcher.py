"""`bnserve up`: start all the servers side by side, say where they are, and watch them until a signal."""

import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import click
import httpx

from bnserve.errors import BnserveError
from bnserve_cli.servers import programs
from bnserve_cli.servers.children import Children, say
from bnserve_cli.servers.home import Home
from bnserve_store.errors import Unavailable, Unsuitable
from bnserve_store.mlflow.server import MlflowServer
from bnserve_store.process.addresses import check_port, host_and_port
from bnserve_store.redis.server import RedisServer
from bnserve_store.settings import TRAINING_VIEW, Settings

_START_SECONDS = 300
_OTHERS_START_SECONDS = 5  # for a server that `up` did not start


class _Stop(Exception):
    """A signal has asked `up` to stop."""


_signals: list[int] = []


def launch(folder: Path, port: int | None, ui_port: int, api_workers: int | None, demo: bool) -> None:
    flags = {"BNSERVE_PORT": port, "BNSERVE_API_WORKERS": api_workers}
    environment = {**os.environ, **{name: str(value) for name, value in flags.items() if value is not None}}
    settings = Settings.from_environment(environment)
    home = Home(folder)
    _check_ports(settings, None if environment.get("BNSERVE_MLFLOW_URL") else ui_port)
    _note_signals()
    # Not under the home, nor TMPDIR: the path of a socket has room for about 100 bytes.
    sockets = Path(tempfile.mkdtemp(prefix="bnserve-", dir="/tmp"))
    serving = threading.Event()
    with Children(home, sockets) as children:
        try:
            click.echo(f"Starting bnserve in {folder} ...")
            settings = _start(children, home, sockets / "redis.sock", ui_port, environment)
            threading.Thread(target=_greet, args=(settings, home, demo, serving), daemon=True).start()
            _wait_until_ready(children, settings)
            serving.set()
            while True:
                _pause(0.1)
                children.supervise()
        except _Stop:
            say("\nStopping ...")
        finally:
            serving.clear()


def _start(
    children: Children, home: Home, redis_socket: Path, ui_port: int, environment: dict[str, str]
) -> Settings:
    environment = {
        **environment,
        "TMPDIR": str(home.scratch),
        "BNSERVE_START_WAIT_SECONDS": str(_START_SECONDS),
    }
    if not environment.get("BNSERVE_MLFLOW_URL"):
        if Settings.from_environment(environment).scopes_by_key:
            environment["BNSERVE_MLFLOW_TOKEN"] = home.mlflow_token()
        children.start(programs.mlflow(ui_port, home.database, home.artifacts, environment))
        environment["BNSERVE_MLFLOW_URL"] = f"http://127.0.0.1:{ui_port}"
    if not environment.get("BNSERVE_REDIS_URL"):
        children.start(programs.redis(redis_socket, home.redis, environment))
        environment["BNSERVE_REDIS_URL"] = f"unix://{redis_socket}"
    for role in ("API", "worker"):
        children.start(programs.role(role, environment))
    return Settings.from_environment(environment)


def _wait_until_ready(children: Children, settings: Settings) -> None:
    _wait_for(children, "Redis", RedisServer(settings).ping)
    _wait_for(children, "MLflow", MlflowServer(settings).check_setup)
    with httpx.Client(timeout=3, trust_env=False) as http:
        _wait_for(children, "API", lambda: http.get(f"{_api_url(settings)}/healthz"))


def _wait_for(children: Children, name: str, probe: Callable[[], object]) -> None:
    deadline = time.monotonic() + (_START_SECONDS if name in children else _OTHERS_START_SECONDS)
    while not _answers(probe):
        _pause(0.05)
        children.check()
        if time.monotonic() > deadline:
            hint = children.log_tail(name) if name in children else f"Check BNSERVE_{name.upper()}_URL."
            raise BnserveError(f"The {name} server does not answer. {hint}")


def _answers(probe: Callable[[], object]) -> bool:
    try:
        probe()
    except Unsuitable:
        raise
    except (Unavailable, httpx.HTTPError):
        return False
    return True


def _api_url(settings: Settings) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"http://{host_and_port(host, settings.port)}"


def _greet(settings: Settings, home: Home, demo: bool, serving: threading.Event) -> None:
    """Runs on a thread, beside the start. `serving` is set from when the servers answer until they stop."""
    url = _api_url(settings)
    example = f"BNSERVE_URL={url} bnserve train FILE --target COLUMN --name NAME"
    if demo:
        from bnserve_cli.servers.demo import show_demo  # slow, and so done while the servers start
    serving.wait()
    try:
        example = show_demo(url, settings) if demo else example
    except BnserveError as error:
        if serving.is_set():
            click.echo(f"The example failed: {error}", err=True)
    if serving.is_set():
        login = f"            Log in with any name, and an admin key or the content of {home.token}\n"
        has_login = home.token.exists() and settings.mlflow_token == home.mlflow_token()
        click.echo(
            "\nbnserve is ready.\n\n"
            f"  Console   {url}/\n"
            f"  API docs  {url}/docs\n"
            f"  MLflow    {settings.mlflow_links}/#/experiments?{TRAINING_VIEW}\n"
            f"{login if has_login else ''}"
            f"  Logs      {home.logs}\n\n"
            f"Try:\n  {example}\n\n"
            "Press Ctrl-C to stop."
        )


def _check_ports(settings: Settings, ui_port: int | None) -> None:
    if settings.port == ui_port:
        raise BnserveError("--port and --ui-port must differ.")
    check_port(settings.host, settings.port, "--port")
    if ui_port is not None:
        check_port("127.0.0.1", ui_port, "--ui-port")


def _pause(seconds: float) -> None:
    time.sleep(seconds)
    if _signals:
        raise _Stop


def _note_signals() -> None:
    """They are only noted, so that none comes between a server's start and the guardian's hearing of it."""
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    for number in (signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])):
        signal.signal(number, lambda received, _: _signals.append(received))
