"""How a posterior depends on a network's tables."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bnserve_cli.commands import arguments
from bnserve_cli.commands.client_command import client_command
from bnserve_cli.commands.reports import Json
from bnserve_cli.output_files import whole_file

if TYPE_CHECKING:
    from bnserve_cli.api import Api
    from bnserve_cli.terminal import Terminal

spread_option = click.option(
    "--spread", type=float, help="How far each parameter is lowered and raised.  [default: 0.1]"
)
limit_option = click.option("--limit", type=int, help="The most parameters to show.  [default: 20]")
tornado_option = click.option(
    "--tornado", type=click.Path(dir_okay=False, path_type=Path), help="Write the chart, as SVG."
)


@client_command()
@click.argument("ref")
@click.argument("target")
@click.argument("state")
@arguments.evidence
@click.option("--goal", type=float, help="Show the single changes that would give this posterior.")
@spread_option
@limit_option
@tornado_option
@arguments.likelihoods
@arguments.do
def sensitivity(api: "Api", terminal: "Terminal", ref: str, tornado: Path | None, **fields: Any) -> None:
    """Rank the parameters by how they move a posterior."""
    answer = api.sensitivity(ref, tornado=tornado is not None, **fields)
    save_tornado(answer, tornado)
    terminal.answer(answer, _show_sensitivity)


def save_tornado(answer: Json, path: Path | None) -> None:
    if path is not None:
        with whole_file(path) as file:
            file.write(answer["tornado"].encode())


def _show_sensitivity(terminal: "Terminal", answer: Json) -> None:
    terminal.line(f"P({answer['target']} = {answer['state']}) = {answer['posterior']:.4g}")
    terminal.line()
    show_entries(terminal, answer["parameters"], ["value", "derivative", "lowered", "raised"])
    if more := answer["count"] - len(answer["parameters"]):
        terminal.note(f"... and {more:,} more. Raise --limit to see them.")
    if answer["changes"]:
        terminal.line()
        terminal.line(f"Any one of these changes makes it {answer['goal']:g}:")
        show_entries(terminal, answer["changes"], ["value", "needed", "distance"])


def show_entries(terminal: "Terminal", entries: list[Json], figures: list[str]) -> None:
    rows = [
        [
            one["node"] if one["state"] is None else f"{one['node']}={one['state']}",
            ", ".join(f"{parent}={state}" for parent, state in one["given"].items()),
            *(one[figure] for figure in figures),
        ]
        for one in entries
    ]
    terminal.table(["parameter", "given", *figures], rows, "No parameter moves it.")
