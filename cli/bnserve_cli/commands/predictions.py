"""Commands that score or make tables."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bnserve_cli.commands import arguments
from bnserve_cli.commands.arguments import INPUT_FILE, list_option, pair_option, read_options, source
from bnserve_cli.commands.client_command import client_command
from bnserve_cli.commands.saving import save_table
from bnserve_cli.output_files import check_distinct

if TYPE_CHECKING:
    from bnserve_cli.api import Api
    from bnserve_cli.terminal import Terminal


@client_command()
@click.argument("ref")
@click.argument("file", type=INPUT_FILE)
@arguments.output
@list_option("--keep", metavar="COLUMN", help="Carry a column, such as an id, to the output; may repeat.")
@arguments.gaps
@arguments.class_costs
@pair_option(
    "--class-prior", metavar="CLASS=SHARE", help="A class's share of your population; give them all."
)
@arguments.interval
@arguments.quantiles
@arguments.above
@click.option("--reasons", type=int, metavar="N", help="Add the N features that moved each row the most.")
@click.option("--rarity", is_flag=True, default=None, help="Add how unusual each row is, from 0 to 1.")
@read_options
def predict(
    api: "Api", terminal: "Terminal", ref: str, file: Path, output: Path | None, reading: Any, **fields: Any
) -> None:
    """Predict the class or the number of every row of a file.

    The output is .csv, .parquet, .arrow or .json, and appears only once it is complete. Without -o, a pipe
    gets CSV and a terminal gets the first rows.
    """
    check_distinct(source(file), output)
    save_table(terminal, output, partial(api.write_predictions, ref, source(file), **reading, **fields))


@client_command()
@click.argument("ref")
@click.argument("file", type=INPUT_FILE)
@arguments.output
@read_options
def impute(api: "Api", terminal: "Terminal", ref: str, file: Path, output: Path | None, reading: Any) -> None:
    """Fill the gaps of a file, with each value's probability.

    A gap gets its likeliest state, or its median number, given the rest of its row.
    """
    check_distinct(source(file), output)
    save_table(terminal, output, partial(api.write_imputed, ref, source(file), **reading))


@client_command()
@click.argument("ref")
@arguments.evidence
@click.option("-n", "--rows", type=int, default=100, show_default=True, help="How many rows to draw.")
@click.option("--seed", type=int, help="The same seed gives the same rows.")
@click.option("--numbers", is_flag=True, default=None, help="Draw numbers, and not the names of bins.")
@arguments.likelihoods
@arguments.do
@arguments.output
def sample(api: "Api", terminal: "Terminal", ref: str, output: Path | None, **fields: Any) -> None:
    """Draw rows from a model, given evidence too."""
    save_table(terminal, output, partial(api.write_sample, ref, **fields))
