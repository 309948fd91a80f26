"""The `bnserve` command."""

import click

from bnserve_cli.commands import (
    decisions,
    models,
    monitoring,
    predictions,
    questions,
    sensitivity,
    training,
    validation,
)
from bnserve_cli.servers import commands as servers

_SECTIONS = {
    "Serve": [servers.up, servers.api, servers.worker, servers.mlflow],
    "Train": [training.train, training.upload, training.datasets, training.learners, training.jobs],
    "Ask": [
        predictions.predict,
        questions.query,
        questions.explain,
        questions.next_test,
        questions.most_probable,
        questions.effect,
        sensitivity.sensitivity,
        predictions.impute,
        predictions.sample,
    ],
    "Decide": [decisions.decide, decisions.value_of_information, decisions.decision_sensitivity],
    "Watch": [
        monitoring.drift,
        monitoring.logging,
        monitoring.log,
        monitoring.outcomes,
        monitoring.performance,
        monitoring.replay,
    ],
    "Manage": [
        models.models,
        validation.evaluate,
        validation.held_out,
        models.promote,
        models.import_,
        models.export,
        models.delete,
    ],
}


class _Sections(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{one.name:<13}", one.get_short_help_str(62)) for one in commands])


@click.group(
    cls=_Sections,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="bnserve", prog_name="bnserve")
def main() -> None:
    """Turn a table into a served Bayesian network.

    Commands talk to BNSERVE_URL (by default http://127.0.0.1:8000) with BNSERVE_API_KEY. A REF is a model's
    name, which means its champion, or is like bank@staging or bank:3.
    """
