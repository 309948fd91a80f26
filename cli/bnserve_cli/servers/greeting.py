"""What `bnserve up` prints once its servers answer."""

import threading

import click

from bnserve.errors import BnserveError
from bnserve_cli.servers.home import Home
from bnserve_service.addresses import host_and_port
from bnserve_store.settings import TRAINING_VIEW, Settings


def api_url(settings: Settings) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"http://{host_and_port(host, settings.port)}"


def greet(settings: Settings, home: Home, demo: bool, serving: threading.Event) -> None:
    """Runs on a thread, beside the start. `serving` is set from when the servers answer until they stop."""
    url = api_url(settings)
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
        click.echo(
            "\nbnserve is ready.\n\n"
            f"  Console   {url}/\n"
            f"  API docs  {url}/docs\n"
            f"  MLflow    {settings.mlflow_links}/#/experiments?{TRAINING_VIEW}\n"
            f"  Logs      {home.logs}\n\n"
            f"Try:\n  {example}\n\n"
            "Press Ctrl-C to stop."
        )
