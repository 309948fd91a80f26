"""Commands that tell how well a version predicts."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bnserve_cli.commands import arguments, reports
from bnserve_cli.commands.arguments import INPUT_FILE, list_option, read_options, source
from bnserve_cli.commands.client_command import client_command
from bnserve_cli.commands.saving import save_table

if TYPE_CHECKING:
    from bnserve_cli.api import Api
    from bnserve_cli.terminal import Terminal


@client_command()
@click.argument("ref")
@click.argument("file", type=INPUT_FILE, required=False)
@click.option("--dataset", metavar="ID", help="An uploaded dataset, in place of a file.")
@click.option("--weight", help="A column of row weights or counts.")
@click.option("--group", help="A column whose equal values mark rows that depend on each other.")
@click.option("--time", help="A column of dates or numbers, to report the metrics by period.")
@list_option("--subgroup", "subgroups", metavar="COLUMN", help="Report the metrics by a column; may repeat.")
@click.option("--positive-class", help="The class that the curves are about.")
@click.option("--interval", type=float, help="The confidence of the metrics' intervals.  [default: 0.95]")
@read_options
def evaluate(
    api: "Api", terminal: "Terminal", ref: str, file: Path | None, reading: Any, **fields: Any
) -> None:
    """Score a version on labelled rows."""
    if (file is None) == (fields["dataset"] is None):
        raise click.UsageError("Give either a file or --dataset.")
    terminal.answer(api.evaluate(ref, source(file), **fields, **reading), _show_evaluation)


@client_command()
@click.argument("ref")
@arguments.output
def held_out(api: "Api", terminal: "Terminal", ref: str, output: Path | None) -> None:
    """Save the predictions that a version's metrics come from."""
    save_table(terminal, output, partial(api.write_held_out, ref))


def _show_evaluation(terminal: "Terminal", result: reports.Json) -> None:
    terminal.facts(
        {
            "Model": f"{result['model']}:{result['version']}",
            "Rows": result["rows"],
            "MLflow": result["mlflow_url"],
        }
    )
    reports.show_scores(terminal, result)
