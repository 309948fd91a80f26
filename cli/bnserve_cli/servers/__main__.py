"""The server commands alone. `bnserve up` starts its children this way, whatever is on the PATH."""

import click

from bnserve_cli.servers.commands import api, mlflow, up, worker

click.Group(commands=[api, mlflow, up, worker])()
