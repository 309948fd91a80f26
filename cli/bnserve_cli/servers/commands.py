"""`bnserve up`, `api`, `worker` and `mlflow`. Each imports what it needs late, so that `--help` is quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from bnserve.errors import BnserveError
from bnserve_store.errors import Unsuitable
from bnserve_store.process.startup import loading_libraries

_PORT = click.IntRange(1, 65535)


@click.command()
@click.option("--port", type=_PORT, help="The API's port.  [default: 8000]")
@click.option("--ui-port", type=_PORT, default=5000, show_default=True, help="MLflow's port.")
@click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    default="~/.bnserve",
    envvar="BNSERVE_HOME",
    show_default=True,
    help="The folder that holds all models, data, jobs and logs.",
)
@click.option("--api-workers", type=click.IntRange(1), help="API processes.  [default: 1]")
@click.option("--demo", is_flag=True, help="Train an example model, and show a prediction.")
def up(port: int | None, ui_port: int, home: Path, api_workers: int | None, demo: bool) -> None:
    """Run the API, a worker, Redis and MLflow on this machine."""
    from bnserve_cli.servers.launcher import launch

    with _plain_errors():
        launch(home.expanduser().resolve(), port, ui_port, api_workers, demo)


@click.command()
def api() -> None:
    """Run the HTTP API alone, as BNSERVE_* variables say."""
    from bnserve_store.settings import Settings

    with _plain_errors():
        settings = Settings.from_environment()
        from bnserve_service.server import serve

        serve(settings)


@click.command()
def worker() -> None:
    """Run a training worker alone, as BNSERVE_* variables say."""
    from bnserve_store.settings import Settings

    with _plain_errors():
        Settings.from_environment()  # a bad setting is told before the slow imports
        with loading_libraries():
            from bnserve_worker.app import serve
        serve()


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Beyond loopback it needs a key.")
@click.option("--port", type=_PORT, default=5000, show_default=True, help="MLflow's port.")
@click.option(
    "--database", envvar="MLFLOW_BACKEND_STORE_URI", show_envvar=True, required=True, help="A database's URI."
)
@click.option(
    "--artifacts",
    envvar="MLFLOW_ARTIFACTS_DESTINATION",
    show_envvar=True,
    required=True,
    help="A folder, or an object store's URI.",
)
def mlflow(host: str, port: int, database: str, artifacts: str) -> None:
    """Run MLflow alone, behind the admin keys."""
    from bnserve_cli.servers.mlflow_main import serve
    from bnserve_store.settings import Settings

    with _plain_errors():
        serve(Settings.from_environment(), host, port, database, artifacts)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (BnserveError, Unsuitable) as error:
        raise click.ClickException(str(error)) from None
