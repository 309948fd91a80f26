"""`bnserve up`, `api` and `worker`. Each imports what it needs when it runs, so that `--help` is quick."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from bnserve.errors import BnserveError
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


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except BnserveError as error:
        raise click.ClickException(str(error)) from None
