"""The option that every learner of counted tables takes."""

from dataclasses import dataclass

from bnserve.core.options import option


@dataclass(frozen=True)
class TableOptions:
    smoothing: float | None = option(
        None,
        "Add this to every count. By default, sparse rows of a table back off to fewer parents.",
        at_least=1e-9,
        at_most=1e9,
    )
