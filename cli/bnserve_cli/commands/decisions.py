"""What an influence diagram would choose."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bnserve_cli.commands import arguments
from bnserve_cli.commands.arguments import list_option
from bnserve_cli.commands.client_command import client_command
from bnserve_cli.commands.reports import Json
from bnserve_cli.commands.sensitivity import (
    limit_option,
    save_tornado,
    show_entries,
    spread_option,
    tornado_option,
)

if TYPE_CHECKING:
    from bnserve_cli.api import Api
    from bnserve_cli.terminal import Terminal


@client_command()
@click.argument("ref")
@arguments.evidence
@arguments.likelihoods
def decide(api: "Api", terminal: "Terminal", ref: str, **fields: Any) -> None:
    """Show an influence diagram's best policies."""
    terminal.answer(api.decide(ref, **fields), _show_advice)


@client_command("value-of-information")
@click.argument("ref")
@arguments.evidence
@list_option("-n", "--node", "nodes", metavar="NODE", help="What might be found out; may repeat.")
@click.option("--before", metavar="DECISION", help="The first to know it.  [default: the earliest that can]")
@arguments.likelihoods
def value_of_information(api: "Api", terminal: "Terminal", ref: str, **fields: Any) -> None:
    """Show what knowing a node would be worth."""
    terminal.answer(api.value_of_information(ref, **fields), _show_information)


@client_command("decision-sensitivity")
@click.argument("ref")
@arguments.evidence
@click.option("-d", "--decision", metavar="NODE", help="The decision.  [default: the first that is open]")
@spread_option
@limit_option
@tornado_option
@arguments.likelihoods
def decision_sensitivity(
    api: "Api", terminal: "Terminal", ref: str, tornado: Path | None, **fields: Any
) -> None:
    """Show the changes that would flip a choice."""
    answer = api.decision_sensitivity(ref, tornado=tornado is not None, **fields)
    save_tornado(answer, tornado)
    terminal.answer(answer, _show_sensitivity)


def _show_advice(terminal: "Terminal", answer: Json) -> None:
    terminal.line(f"Expected utility: {answer['expected_utility']:.7g}")
    for decision, policy in answer["policies"].items():
        options, seen = answer["options"][decision], policy["observes"]
        terminal.line()
        if not seen:
            best = answer["choices"][decision]
            rows = [[choice, worth, "best" * (choice == best)] for choice, worth in options.items()]
            terminal.table([decision, "expected utility", ""], rows)
            continue
        rows = [
            [*rule["given"].values(), rule["choice"], rule["probability"], *rule["options"].values()]
            for rule in policy["rules"]
        ]
        terminal.table([*seen, f"best {decision}", "probability", *(f"if {one}" for one in options)], rows)
    if len(answer["policies"]) > 1:
        terminal.line()
        memory = "remembers all that came before it" if answer["remembers"] else "knows only its parents"
        terminal.line(f"Each decision {memory}.")


def _show_information(terminal: "Terminal", answer: Json) -> None:
    terminal.line(f"Expected utility as things are: {answer['expected_utility']:.7g}")
    terminal.line()
    rows = [[node, value, answer["known_at"][node]] for node, value in answer["values"].items()]
    terminal.table(["node", "value", "known at"], rows, "Nothing is left to find out.")
    if len(rows) > 1 and answer["together"] is not None:
        terminal.line()
        terminal.line(f"All together: {answer['together']:.7g}")


def _show_sensitivity(terminal: "Terminal", answer: Json) -> None:
    terminal.line(
        f"{answer['decision']} = {answer['choice']} leads {answer['rival']} by {answer['lead']:.7g}"
    )
    terminal.line()
    show_entries(terminal, answer["parameters"], ["value", "derivative", "lowered", "raised"])
    terminal.line()
    if flips := answer["flips"] + answer["utility_flips"]:
        terminal.line("Any one of these changes flips the choice:")
        show_entries(terminal, flips, ["value", "needed", "choice"])
    else:
        terminal.line("No change to one parameter was found to flip the choice.")
