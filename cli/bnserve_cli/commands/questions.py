"""Questions about one case."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from math import ceil, exp
from typing import TYPE_CHECKING, Any

import click

from bnserve_cli.commands import arguments
from bnserve_cli.commands.arguments import list_option, pair_option, pairs
from bnserve_cli.commands.client_command import client_command
from bnserve_cli.commands.reports import Json

if TYPE_CHECKING:
    from bnserve_cli.api import Api
    from bnserve_cli.terminal import Terminal

_BAR_CELLS = 20
_MOST_BINS = 20  # a node with more is shown by its mean and quantiles alone
_JOINED_BINS = 10
_BIN = re.compile(r"(\(.+), (.+[])])")
_MOST_TESTS = 15

_row = click.argument("row", nargs=-1, callback=pairs(), metavar="[COLUMN=VALUE]...")


@client_command()
@click.argument("ref")
@arguments.evidence
@list_option("-t", "--target", "targets", metavar="NODE", help="Show only this node; may repeat.")
@list_option("--joint", metavar="NODE", help="A node of a joint posterior; repeat it for each.")
@arguments.likelihoods
@arguments.do
@arguments.interval
@arguments.quantiles
@arguments.above
def query(api: "Api", terminal: "Terminal", ref: str, **fields: Any) -> None:
    """Show the posteriors of nodes, given evidence."""
    terminal.answer(api.query(ref, **fields), partial(_show_query, joint=fields["joint"]))


@client_command("most-probable")
@click.argument("ref")
@arguments.evidence
@list_option(
    "-t", "--target", "targets", metavar="NODE", help="Only this node, summing out others; may repeat."
)
@arguments.likelihoods
@arguments.do
def most_probable(api: "Api", terminal: "Terminal", ref: str, **fields: Any) -> None:
    """Find the best joint state of the unobserved nodes."""
    terminal.answer(api.most_probable(ref, **fields), _show_most_probable)


@client_command()
@click.argument("ref")
@click.argument("treatment")
@click.argument("outcome")
@arguments.evidence
@click.option("--baseline", metavar="STATE", help="The state to compare with.  [default: the first]")
@arguments.likelihoods
@arguments.quantiles
@arguments.above
def effect(api: "Api", terminal: "Terminal", ref: str, **fields: Any) -> None:
    """Show what setting a treatment would do to an outcome."""
    terminal.answer(api.effect(ref, **fields), _show_effect)


@client_command()
@click.argument("ref")
@_row
@click.option("--label", metavar="CLASS", help="The class to speak for.  [default: the predicted one]")
@arguments.gaps
def explain(api: "Api", terminal: "Terminal", ref: str, row: Json | None, **fields: Any) -> None:
    """Show why a row gets its class or its number."""
    terminal.answer(api.explain(ref, row or {}, **fields), _show_explanation)


@client_command("next-test")
@click.argument("ref")
@_row
@list_option("-t", "--target", "targets", metavar="NODE", help="What to learn about; may repeat.")
@pair_option("--cost", "costs", metavar="FEATURE=COST", help="What a test costs; may repeat.")
@arguments.gaps
def next_test(api: "Api", terminal: "Terminal", ref: str, **fields: Any) -> None:
    """Rank the unobserved features by what they would tell."""
    terminal.answer(api.next_test(ref, **fields), _show_next_tests)


def _show_query(terminal: "Terminal", answer: Json, joint: list[str] | None) -> None:
    means = answer["means"]
    brief = {
        node: own for node, own in answer["posteriors"].items() if node not in means or len(own) <= _MOST_BINS
    }
    if brief:
        _show_posteriors(terminal, brief, answer["standard_errors"] or {}, answer["intervals"] or {})
        terminal.line()
    if means:
        _show_figures(terminal, "node", {node: _figures(answer, node) for node in means})
        terminal.line()
    if joint:
        terminal.table([*dict.fromkeys(joint), "probability"], list(_joint_rows(answer["joint"])))
        terminal.line()
    terminal.line(
        f"P(evidence) = {exp(answer['log_probability']):.4g}; its log is {answer['log_probability']:z.4f}"
    )


def _joint_rows(joint: Json) -> Iterator[list[Any]]:
    """By the states of each node, and then the probability. Many bins are joined into a few wide ones."""
    totals: dict[tuple[str, ...], float] = defaultdict(float)
    wide = _wide_bins(list(joint))
    for state, rest in joint.items():
        for *others, share in _joint_rows(rest) if isinstance(rest, dict) else [[rest]]:
            totals[wide.get(state, state), *others] += share
    return ([*states, share] for states, share in totals.items())


def _wide_bins(states: list[str]) -> dict[str, str]:
    bins = [match for state in states if (match := _BIN.fullmatch(state))]
    if len(bins) <= _MOST_BINS:
        return {}
    size = ceil(len(bins) / _JOINED_BINS)
    runs = (bins[first : first + size] for first in range(0, len(bins), size))
    return {one[0]: f"{run[0][1]}, {run[-1][2]}" for run in runs for one in run}


def _show_effect(terminal: "Terminal", answer: Json) -> None:
    differences, observed = answer["differences"], answer["observed"]
    change = f"change from {answer['baseline']}"
    if answer["means"]:
        figures = {
            option: _figures(answer, option)
            | {change: difference, "mean if only seen": answer["observed_means"].get(option)}
            for option, difference in answer["mean_differences"].items()
        }
        _show_figures(terminal, answer["treatment"], figures)
        terminal.line()
    rows = [
        [option, state, share, differences[option][state], observed.get(option, {}).get(state)]
        for option, posterior in answer["posteriors"].items()
        for state, share in posterior.items()
    ]
    terminal.table([answer["treatment"], answer["outcome"], "if set", change, "if only seen"], rows)


def _figures(answer: Json, name: str) -> Json:
    return number_figures(answer["means"][name], answer["quantiles"][name], answer["above"].get(name))


def number_figures(mean: float, quantiles: Json, above: Json | None = None) -> Json:
    """By their headings."""
    by_level = {f"{float(level) * 100:g}%": value for level, value in quantiles.items()}
    return {"mean": mean, **by_level, **{f"P(> {limit})": chance for limit, chance in (above or {}).items()}}


def _show_figures(terminal: "Terminal", title: str, rows: Mapping[str, Json]) -> None:
    headings = next(iter(rows.values()))
    terminal.table([title, *headings], [[name, *figures.values()] for name, figures in rows.items()])


def _show_posteriors(
    terminal: "Terminal",
    posteriors: Mapping[str, Json],
    errors: Mapping[str, Json],
    intervals: Mapping[str, Json],
) -> None:
    rows = [
        [
            node if at == 0 else "",
            state,
            share,
            errors.get(node, {}).get(state),
            *intervals.get(node, {}).get(state, (None, None)),
            "█" * round(share * _BAR_CELLS),
        ]
        for node, posterior in posteriors.items()
        for at, (state, share) in enumerate(posterior.items())
    ]
    terminal.table(["node", "state", "probability", "error", "low", "high", ""], rows)


def _show_most_probable(terminal: "Terminal", answer: Json) -> None:
    terminal.table(["node", "state"], answer["states"].items(), "Every node is observed.")
    terminal.line()
    terminal.line(f"P(these states | evidence) = {answer['probability']:.4g}")


def _show_explanation(terminal: "Terminal", answer: Json) -> None:
    rarity = answer["rarity"]
    usual = None if rarity is None else f"{rarity:.0%} of the model's own rows are more probable"
    if is_number := "mean" in answer:
        terminal.facts({"Rarity": usual})
        terminal.line()
        before = number_figures(answer["prior_mean"], answer["prior_quantiles"])
        _show_figures(
            terminal, "", {"prior": before, "this row": number_figures(answer["mean"], answer["quantiles"])}
        )
    else:
        terminal.facts({"Class": answer["predicted"], "Explained": answer["label"], "Rarity": usual})
        terminal.line()
        rows = [[label, answer["prior"][label], share] for label, share in answer["posterior"].items()]
        terminal.table(["class", "prior", "posterior"], rows)
    terminal.line()
    fields = (
        "feature",
        "state",
        "contribution",
        "weight",
        "mean_without" if is_number else "probability_without",
    )
    weights = sorted(answer["weights"], key=lambda one: -abs(one["contribution"] or 0))
    terminal.table(
        [*fields[:-1], "mean without it" if is_number else "posterior without it"],
        [[one[field] for field in fields] for one in weights],
        "No feature is observed.",
    )


def _show_next_tests(terminal: "Terminal", answer: Json) -> None:
    if "mean" in answer:
        now = number_figures(answer["mean"], answer["quantiles"]) | {"error": answer["error"]}
        _show_figures(terminal, "", {"now": now})
        worth, heading = "reduction", "error cut"
    else:
        brief = {node: dict(_joint_rows(own)) for node, own in answer["posteriors"].items()}
        _show_posteriors(terminal, brief, {}, {})
        worth, heading = "information", "bits"
    terminal.line()
    tests = answer["tests"]
    rows = [[one["feature"], one[worth], f"{one['cost']:g}", one["score"]] for one in tests[:_MOST_TESTS]]
    terminal.table(
        ["test", heading, "cost", f"{heading} per cost"], rows, "There is nothing left to observe."
    )
    if len(tests) > _MOST_TESTS:
        terminal.note(f"... and {len(tests) - _MOST_TESTS:,} more. --json has them all, with their outcomes.")
