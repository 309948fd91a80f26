"""Commands that watch a served model: drift, the prediction log, outcomes, performance and replay."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bnserve.errors import BnserveError, quote, suggest
from bnserve_cli.commands import arguments, reports
from bnserve_cli.commands.arguments import INPUT_FILE, read_options, source
from bnserve_cli.commands.client_command import client_command
from bnserve_cli.commands.questions import number_figures
from bnserve_cli.commands.reports import Json
from bnserve_cli.commands.saving import save_table
from bnserve_cli.commands.training import follow

if TYPE_CHECKING:
    from bnserve_cli.api import Api
    from bnserve_cli.terminal import Terminal

_BAR_WIDTH = 24

_period = click.option("--period", type=click.Choice(["hour", "day", "week"]), help="By default, a day.")


def _span(function: Callable[..., Any]) -> Callable[..., Any]:
    since = click.option("--since", metavar="TIME", help="Such as 2027-01-31, or 12h or 30d ago.")
    return since(click.option("--until", metavar="TIME", help="Likewise.")(function))


@client_command()
@click.argument("ref")
@click.argument("file", type=INPUT_FILE, required=False)
@click.option("--dataset", metavar="ID", help="An uploaded dataset, in place of a file.")
@click.option("--feature", help="Show this feature before and after.")
@_span
@_period
@read_options
def drift(
    api: "Api",
    terminal: "Terminal",
    ref: str,
    file: Path | None,
    feature: str | None,
    reading: Any,
    **fields: Any,
) -> None:
    """Compare a version's traffic, or a file, with its training rows.

    The traffic is that of the last seven days, unless --since or --until says otherwise.
    """
    report = api.drift(ref, source(file), **reading, **fields)
    terminal.answer(report, _show_drift if feature is None else partial(_show_feature, name=feature))


@client_command()
@click.argument("name")
@click.option("--on/--off", "enabled", default=None, help="Whether predictions are logged from now on.")
@click.option(
    "--id-column", metavar="COLUMN", help="The column of each row's id. By default ids are made up."
)
@click.option("--retention-days", type=int, help="How long rows are kept; at first 90.")
def logging(api: "Api", terminal: "Terminal", name: str, **changes: Any) -> None:
    """Switch a model's prediction log on or off, or show its state."""
    is_change = any(value is not None for value in changes.values())
    terminal.answer(api.set_logging(name, **changes) if is_change else api.logging(name), _show_logging)


@client_command()
@click.argument("name")
@click.argument("id", required=False)
@click.option("--delete", is_flag=True, help="Delete every prediction and outcome with the ID.")
@click.option("--dataset", is_flag=True, help="Keep the rows that have outcomes as a dataset.")
@_span
@arguments.output
def log(
    api: "Api",
    terminal: "Terminal",
    name: str,
    id: str | None,
    delete: bool,
    dataset: bool,
    output: Path | None,
    **span: Any,
) -> None:
    """Show a logged prediction by its id, or give the log as a table."""
    if id is None and delete:
        raise click.UsageError("--delete needs a prediction's id.")
    if id is not None and (dataset or output or any(span.values())):
        raise click.UsageError("With an id, only --delete can be given.")
    if dataset:
        terminal.answer(api.dataset_from_log(name, **span), reports.show_dataset)
    elif id is None:
        save_table(terminal, output, partial(api.write_log, name, **span))
    elif delete:
        api.delete_prediction(name, id)
        terminal.answer({"deleted": id}, lambda _, __: terminal.line(f"Deleted {id}."))
    else:
        terminal.answer(api.prediction(name, id), _show_prediction)


@client_command()
@click.argument("name")
@click.argument("file", type=INPUT_FILE)
@read_options
def outcomes(api: "Api", terminal: "Terminal", name: str, file: Path, reading: Any) -> None:
    """Add true values to a model's log, by the predictions' ids."""
    added = api.add_outcomes(name, source(file), **reading)
    text = f"Added {added['rows']:,} outcomes, of which {added['matched']:,} have a logged prediction."
    terminal.answer(added, lambda _, __: terminal.line(text))


@client_command()
@click.argument("ref")
@_span
@_period
def performance(api: "Api", terminal: "Terminal", ref: str, **fields: Any) -> None:
    """Score a version's logged predictions by their outcomes."""
    terminal.answer(api.performance(ref, **fields), _show_performance)


@client_command()
@click.argument("ref")
@_span
@click.option("--wait/--no-wait", default=True, help="Follow the job, or only queue it.")
def replay(api: "Api", terminal: "Terminal", ref: str, wait: bool, **span: Any) -> None:
    """Try a version on the logged traffic, beside what was served."""
    job = api.submit_replay(ref, **span)
    terminal.answer(follow(api, terminal, job["id"]) if wait else job, reports.show_job)


def _show_drift(terminal: "Terminal", report: Json) -> None:
    is_judged = report["features"] or report["stable"]
    terminal.facts(
        {
            "Model": f"{report['model']}:{report['version']}",
            "Rows": report["rows"],
            "Drifted": ("yes" if report["drifted"] else "no") if is_judged else None,
            "Expected accuracy": report["expected_accuracy"],
            "Held-out accuracy": report["held_out_accuracy"],
            "Expected error": report["expected_error"],
            "Held-out error": report["held_out_error"],
        }
    )
    if report["features"]:
        terminal.line()
        rows = [[name, one["distance"], one["summary"]] for name, one in report["features"].items()]
        terminal.table(["feature", "distance", "change"], rows)
    if report["classes"]:
        _show_shares(terminal, "predicted", report["classes"])
    if len(report["periods"]) > 1:
        terminal.line()
        rows = [
            [_start(one), one["rows"], one["expected_accuracy"], one["expected_error"], list(one["features"])]
            for one in report["periods"]
        ]
        terminal.table(["from (UTC)", "rows", "expected accuracy", "expected error", "drifted"], rows)


def _show_feature(terminal: "Terminal", report: Json, name: str) -> None:
    features = report["features"] | report["stable"]
    if not features:
        return  # the warning says why
    if name not in features:
        raise BnserveError(f"The model does not use a feature {quote(name)}. {suggest(name, features)}")
    terminal.line(features[name]["summary"] or "It has not drifted.")
    _show_shares(terminal, name, features[name]["shares"])
    for relation in report["relations"]:
        for when in ("before", "after") if name in relation["features"] else ():
            (down, across), (first, second) = relation["labels"], relation["features"]
            terminal.line()
            terminal.line(f"{when.capitalize()}, by {second}:")
            terminal.table(
                [first, *across], [[label, *row] for label, row in zip(down, relation[when], strict=True)]
            )


def _show_shares(terminal: "Terminal", title: str, shares: Json) -> None:
    before = shares["before"] or [None] * len(shares["after"])
    largest = max(filter(None, (*before, *shares["after"])))

    def bar(share: float | None) -> str | None:
        return None if share is None else f"{share:6.1%} {'█' * round(share / largest * _BAR_WIDTH)}"

    terminal.line()
    rows = zip(shares["labels"], map(bar, before), map(bar, shares["after"]), strict=True)
    terminal.table([title, "in training", "now"], rows)


def _show_logging(terminal: "Terminal", state: Json) -> None:
    terminal.facts(
        {
            "Model": state["model"],
            "Log": "on" if state["enabled"] else "off",
            "Ids": f"from the column {quote(state['id_column'])}" if state["id_column"] else "made up",
            "Kept for": f"{state['retention_days']} days",
            "Rows logged": state["logged"],
            "Rows lost": state["lost"],
            "Interruptions": state["interruptions"],
        }
    )


def _show_prediction(terminal: "Terminal", found: Json) -> None:
    names = ("id", "time", "version", "request_id", "class", "outcome")
    terminal.facts(
        {name.replace("_", " ").capitalize(): found.get(name) for name in names} | found["options"]
    )
    terminal.line()
    if "mean" in found:
        figures = number_figures(found["mean"], found["quantiles"], found["above"])
        terminal.table(list(figures), [list(figures.values())])
    else:
        terminal.table(["class", "posterior"], found["posterior"].items())
    terminal.line()
    terminal.table(
        ["input", "value"],
        [[name, "" if cell is None else str(cell)] for name, cell in found["inputs"].items()],
    )


def _show_performance(terminal: "Terminal", result: Json) -> None:
    terminal.facts({"Model": f"{result['model']}:{result['version']}", "Rows with outcomes": result["rows"]})
    if result["rows"]:
        terminal.line()
        rows = [
            ["in training", None, *reports.headline(result["training_metrics"])],
            *([_start(one), one["rows"], *reports.headline(one["metrics"])] for one in result["periods"]),
            ["all", result["rows"], *reports.headline(result["metrics"])],
        ]
        terminal.table(["from (UTC)", "rows", *reports.HEADLINE], rows)


def _start(period: Json) -> str:
    return str(period["start"][:16].replace("T", " "))
