"""Registered models: list, promote, import, export and delete."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bnserve_cli.commands import arguments
from bnserve_cli.commands.arguments import INPUT_FILE, source
from bnserve_cli.commands.client_command import client_command
from bnserve_cli.commands.reports import HEADLINE, Json, headline, minute, show_scores
from bnserve_cli.commands.saving import is_file, save, show_lines
from bnserve_cli.output_files import NETWORK_FORMATS, by_suffix

if TYPE_CHECKING:
    from bnserve_cli.api import Api
    from bnserve_cli.terminal import Terminal

_MOST_ARCS = 15


@client_command()
@click.argument("ref", required=False)
def models(api: "Api", terminal: "Terminal", ref: str | None) -> None:
    """List the models, or one's versions, or describe a version.

    A bare name lists that model's versions. bank:3 and bank@champion describe one version.
    """
    if ref is None:
        terminal.answer(api.items("models"), _show_models)
    elif ":" in ref or "@" in ref:
        terminal.answer(api.model(ref), _show_model)
    else:
        terminal.answer(api.items("models", ref, "versions"), _show_versions)


@client_command()
@click.argument("name")
@click.argument("version", type=int, required=False)
@click.option("--alias", default="champion", show_default=True, help="The alias to move.")
@click.option("--allow-changes", is_flag=True, help="Accept another target, classes or decision rule.")
@click.option("--reason", help="Why, for the alias's history.")
def promote(
    api: "Api", terminal: "Terminal", name: str, version: int | None, alias: str, **fields: Any
) -> None:
    """Make a version the champion, or give it another alias.

    Write `bank 2`, `bank:2` or `bank@staging`. To roll back, promote the older version.
    """
    if (version is None) != (":" in name or "@" in name):
        raise click.UsageError("Name one version, as in `bank 2`, `bank:2` or `bank@staging`.")
    if version is None:
        found = api.model(name)
        name, version = found["model"], int(found["version"])
    terminal.answer(api.promote(name, version, alias, **fields), _show_move)


@client_command("import")
@click.argument("file", type=INPUT_FILE)
@click.option("--name", help="The model's name. By default, the file's.")
@click.option("--target", help="The node that `predict` is to classify.")
def import_(api: "Api", terminal: "Terminal", file: Path, name: str | None, target: str | None) -> None:
    """Register a BIF, XMLBIF, XDSL, NET, DNE, DSC, UAI, YAML or JSON network."""
    if name is None and not is_file(file):
        raise click.UsageError("Give --name.")
    version = api.import_network(name or file.name.partition(".")[0], source(file), target)
    terminal.answer(version, _show_version)


@client_command()
@click.argument("ref")
@arguments.output
@click.option(
    "--format", type=click.Choice(list(dict.fromkeys(NETWORK_FORMATS.values()))), help="The format."
)
@click.option("--member", type=int, help="Which of the model's networks, from 0, if it has several.")
def export(
    api: "Api", terminal: "Terminal", ref: str, output: Path | None, format: str | None, member: int | None
) -> None:
    """Write a model as a network file.

    With neither -o nor --format, it prints BIF.
    """
    usual = "json" if terminal.as_json else "bif"
    chosen = format or (by_suffix(output, NETWORK_FORMATS) if output and is_file(output) else usual)
    save(terminal, output, lambda file: api.write_network(ref, file, chosen, member), show_lines)


@client_command()
@click.argument("name")
@click.option("--version", type=int, help="Delete only this version.")
@click.option("--alias", help="Remove only this alias.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def delete(
    api: "Api", terminal: "Terminal", name: str, version: int | None, alias: str | None, yes: bool
) -> None:
    """Delete a model, or one of its versions or aliases."""
    if version is not None and alias is not None:
        raise click.UsageError("Give --version or --alias, not both.")
    if ":" in name or "@" in name:
        raise click.UsageError("Write `bank --version 3` or `bank --alias staging`.")
    if alias is not None:
        what, action = f"{name}@{alias}", partial(api.delete_alias, name, alias)
    elif version is not None:
        what, action = f"{name}:{version}", partial(api.delete_version, name, version)
    else:
        what, action = f"{name} with all its versions", partial(api.delete_model, name)
    if not yes:
        click.confirm(f"Delete {what} for good?", abort=True, err=True)
    action()
    terminal.answer({"deleted": what}, lambda _, __: terminal.line(f"Deleted {what}."))


def _show_models(terminal: "Terminal", found: list[Json]) -> None:
    rows = []
    for model in found:
        shown = model["champion"] or model["latest"] or {"learner": None, "target": None, "metrics": {}}
        numbers = [(model[role] or {}).get("version") for role in ("champion", "latest")]
        rows.append([model["name"], *numbers, shown["learner"], shown["target"], *headline(shown["metrics"])])
    headers = ["model", "champion", "latest", "learner", "target", *HEADLINE]
    terminal.table(headers, rows, "There are no models yet. Make one with `bnserve train`.")


def _show_versions(terminal: "Terminal", versions: list[Json]) -> None:
    rows = [
        [one["version"], one["aliases"], one["learner"], *headline(one["metrics"]), minute(one["created_at"])]
        for one in versions
    ]
    terminal.table(
        ["version", "aliases", "learner", *HEADLINE, "created"], rows, "The model has no versions."
    )


def _show_version(terminal: "Terminal", version: Json) -> None:
    terminal.facts(
        {
            "Model": f"{version['model']}:{version['version']}",
            "Aliases": version["aliases"],
            "Learner": version["learner"],
            "Target": version["target"],
            "Classes": version.get("classes"),
            "Features": version.get("features"),
            "Settings": json.dumps(version["settings"], ensure_ascii=False)
            if version.get("settings")
            else None,
            "Decision": _decision(version.get("decision")),
            "MLflow": version["mlflow_url"],
        }
    )


def _decision(rule: Json | None) -> str | None:
    if rule is None or rule["set_by"] == "most_probable":
        return None
    parts = [f"by {rule['set_by']}"]
    if rule["threshold"] is not None:
        parts.append(f"{rule['positive_class']} from a probability of {rule['threshold']:.3g}")
    reached = rule["reached"]
    parts += [f"{name} {reached[name]:.3f}" for name in ("sensitivity", "specificity") if name in reached]
    return ", ".join(parts)


def _show_model(terminal: "Terminal", model: Json) -> None:
    _show_version(terminal, model)
    show_scores(terminal, model)
    if arcs := model["arcs"][:_MOST_ARCS]:
        terminal.line()
        resampled = [] if arcs[0]["confidence"] is None else ["confidence"]
        terminal.line(f"The strongest {len(arcs)} of {len(model['arcs']):,} arcs:")
        terminal.table(
            ["parent", "child", "bits", "direction", *resampled],
            [
                [arc["parent"], arc["child"], arc["strength"], "settled" if arc["settled"] else "open"]
                + [arc[name] for name in resampled]
                for arc in arcs
            ],
        )


def _show_move(terminal: "Terminal", move: Json) -> None:
    before = "" if move["previous"] in (None, move["version"]) else f" It was version {move['previous']}."
    terminal.line(f"{move['model']}@{move['alias']} is version {move['version']}.{before}")
