"""Datasets, learners, training and jobs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bnserve.errors import BnserveError, quote, suggest
from bnserve_cli.commands import reports
from bnserve_cli.commands.arguments import (
    INPUT_FILE,
    class_costs,
    list_option,
    numbers,
    pair_option,
    read_options,
    source,
    take,
)
from bnserve_cli.commands.client_command import client_command

if TYPE_CHECKING:
    from bnserve_cli.api import Api
    from bnserve_cli.terminal import Terminal

_STATUSES = ["queued", "running", "succeeded", "failed", "cancelled"]


@client_command()
@click.argument("files", nargs=-1, type=INPUT_FILE)
@click.option("--name", required=True, help="The model's name.")
@click.option("--target", help="The column to predict: a class or a number.")
@click.option("--learner", help="See `bnserve learners`.  [default: auto]")
@pair_option("-O", "--option", "options", metavar="NAME=VALUE", help="A learner's option; may repeat.")
@list_option("--dataset", metavar="ID", help="Train on an uploaded dataset too; may repeat.")
@click.option("--log", metavar="MODEL", help="Train on a model's logged rows that have outcomes too.")
@click.option(
    "--promote", type=click.Choice(["never", "always", "if_better"]), help="When to replace the champion."
)
@click.option(
    "--allow-changes", is_flag=True, default=None, help="Promote even with another target or decision rule."
)
@pair_option("--column", "columns", metavar="NAME=KIND", help="categorical, numeric or ignored; may repeat.")
@pair_option("--cuts", metavar="NAME=30,60", help="A numeric column's bins; may repeat.", read=numbers)
@click.option("--gaps", type=click.Choice(["unknown", "learn"]), help="Whether an empty cell may be a state.")
@click.option(
    "--discretizer", type=click.Choice(["mdl", "quantile", "uniform"]), help="How numbers are binned."
)
@click.option("--bins", type=int, help="Bins a column, for quantile and uniform.")
@click.option("--folds", type=int, help="Cross-validation folds; 0 skips evaluation.")
@click.option("--holdout", type=float, help="Evaluate on this share of the rows.")
@click.option("--test", type=INPUT_FILE, help="Evaluate on this labelled file.")
@click.option("--group", help="A column whose equal values stay in one fold.")
@click.option("--time", help="A column of dates or numbers: train on the past, and score the future.")
@click.option("--half-life", type=float, help="With --time: a row this much older weighs half. Dates: days.")
@click.option("--weight", help="A column of row weights or counts.")
@click.option("--intervention", help="A column that names the column which each row's experiment set.")
@click.option("--copies", type=click.Choice(["auto", "together", "apart"]), help="What equal rows are.")
@list_option("--subgroup", "subgroups", metavar="COLUMN", help="Report the metrics by a column; may repeat.")
@click.option("--interval", type=float, help="The confidence of the metrics' intervals.  [default: 0.95]")
@class_costs
@click.option("--positive-class", help="The class that curves, and --sensitivity, are about.")
@click.option("--sensitivity", type=float, help="The share of the positive class to find.")
@click.option("--seed", type=int, help="The random seed.")
@click.option("--max-seconds", type=float, help="Searches return their best so far after this long.")
@read_options
@click.option("--wait/--no-wait", default=True, help="Follow the job, or only queue it.")
def train(
    api: "Api", terminal: "Terminal", files: tuple[Path, ...], test: Path | None, wait: bool, **fields: Any
) -> None:
    """Train a model on a table, and print its metrics.

    Several FILES are kept as datasets, and their rows are joined.
    """
    if (logged := fields.pop("log")) is not None:
        fields["dataset"] = [*(fields["dataset"] or ()), api.dataset_from_log(logged)["id"]]
    if not (files or fields["dataset"]):
        raise click.UsageError("Give a file, --dataset or --log.")
    reading = fields.pop("reading")
    fields["columns"] = _overrides(fields["columns"] or {}, fields.pop("cuts") or {})
    fields["evaluation"] = take(
        fields, "folds", "holdout", "group", "time", "copies", "subgroups", "interval"
    )
    if test is not None:
        fields["evaluation"]["dataset"] = api.upload(source(test), **reading)["id"]
    if len(files) == 1 and not fields["dataset"]:
        job = api.submit(source(files[0]), **fields, **reading)
    else:
        uploaded = [api.upload(source(file), **reading)["id"] for file in files]
        fields["dataset"] = [*(fields["dataset"] or ()), *uploaded]
        unused = {} if files else reading  # the server says why a kept dataset takes no reading options
        job = api.submit(**fields, **unused)
    terminal.answer(follow(api, terminal, job["id"]) if wait else job, reports.show_job)


@client_command()
@click.argument("file", type=INPUT_FILE)
@read_options
def upload(api: "Api", terminal: "Terminal", file: Path, reading: dict[str, Any]) -> None:
    """Keep a table as a dataset, and show how it reads."""
    terminal.answer(api.upload(source(file), **reading), reports.show_dataset)


@client_command()
@click.argument("id", required=False)
@click.option("--delete", is_flag=True, help="Delete the dataset and its file.")
def datasets(api: "Api", terminal: "Terminal", id: str | None, delete: bool) -> None:
    """List the datasets, or show one's columns."""
    if id is None and delete:
        raise click.UsageError("--delete needs a dataset's id.")
    if id is None:
        terminal.answer(api.items("datasets"), reports.show_datasets)
    elif delete:
        api.delete_dataset(id)
        terminal.answer({"deleted": id}, lambda _, __: terminal.line(f"Deleted {id}."))
    else:
        terminal.answer(api.dataset(id), reports.show_dataset)


@client_command()
@click.argument("name", required=False)
def learners(api: "Api", terminal: "Terminal", name: str | None) -> None:
    """List the learners, or show one's options."""
    known = {learner["name"]: learner for learner in api.items("learners")}
    if name is None:
        terminal.answer(list(known.values()), _show_learners)
    elif name in known:
        terminal.answer(known[name], _show_learner)
    else:
        raise BnserveError(f"Unknown learner {quote(name)}. {suggest(name, known)}")


@client_command()
@click.argument("id", required=False)
@click.option("--model", help="List only this model's jobs.")
@click.option("--status", type=click.Choice(_STATUSES), help="List only the jobs in this state.")
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True, help="The most jobs to list.")
@click.option("--wait", is_flag=True, help="Follow the job until it ends.")
@click.option("--cancel", is_flag=True, help="Cancel the job.")
def jobs(api: "Api", terminal: "Terminal", id: str | None, wait: bool, cancel: bool, **filters: Any) -> None:
    """List the training jobs, or show, follow or cancel one."""
    if id is None and (wait or cancel):
        raise click.UsageError("--wait and --cancel need a job's id.")
    if id is None:
        terminal.answer(api.items("jobs", **filters), reports.show_jobs)
    elif cancel:
        terminal.answer(api.cancel(id), reports.show_job)
    else:
        terminal.answer(follow(api, terminal, id) if wait else api.job(id), reports.show_job)


def _overrides(columns: dict[str, Any], cuts: dict[str, Any]) -> dict[str, Any]:
    """A column's value is its kind, or the whole override as JSON."""
    overrides = {
        name: value if isinstance(value, dict) else {"kind": value} for name, value in columns.items()
    }
    return overrides | {name: {**overrides.get(name, {}), "cuts": ends} for name, ends in cuts.items()}


def follow(api: "Api", terminal: "Terminal", job_id: str) -> reports.Json:
    try:
        return api.wait(job_id)
    except KeyboardInterrupt:
        terminal.note(f"The job goes on. To stop it: bnserve jobs {job_id} --cancel")
        raise


def _show_learners(terminal: "Terminal", known: list[reports.Json]) -> None:
    terminal.table(["learner", "summary"], [[one["name"], one["summary"]] for one in known])


def _show_learner(terminal: "Terminal", learner: reports.Json) -> None:
    terminal.line(learner["summary"])
    terminal.line()
    rows = [
        [
            name,
            option.get("default"),
            [one for one in option.get("enum", ()) if one],
            option.get("description"),
        ]
        for name, option in learner["options"].items()
    ]
    terminal.table(["option", "default", "choices", "meaning"], rows)
