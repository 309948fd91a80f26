"""What a user asks of a training run, whichever interface the request came through."""

from dataclasses import dataclass
from typing import Any, Literal

from bnserve.core.options import option
from bnserve.data.options import ColumnOverride
from bnserve.evaluation.folds import Evaluation

Role = Literal["weight", "group", "time", "intervention"]


@dataclass(frozen=True)
class TrainingSpec:
    target: str | None = option(
        None, "The column to predict: a class or a number. A general network needs none."
    )
    learner: str = option("auto", "The learner's name.")
    options: dict[str, Any] = option(dict, "The learner's options.")
    columns: dict[str, ColumnOverride] = option(dict, "Overrides of how columns are read, by name.")
    gaps: Literal["unknown", "learn"] = option(
        "unknown", "An empty cell is unknown; or, with learn, a state wherever gaps tell the classes apart."
    )
    weight: str | None = option(
        None, "A column of weights or counts: a weight of n counts as n rows. It is not a feature."
    )
    half_life: float | None = option(
        None, "With evaluation.time: a row this much older weighs half. For dates, in days.", above=0
    )
    intervention: str | None = option(
        None, "A column with the name or number of the column that each row's experiment set, if any."
    )
    discretizer: Literal["mdl", "quantile", "uniform"] = option("mdl", "How numeric columns are binned.")
    bins: int = option(5, "Bins a column, for quantile and uniform.", at_least=2, at_most=250)
    evaluation: Evaluation = option(Evaluation, "How the model is evaluated.")
    seed: int | None = option(1, "The random seed; null draws one.", at_least=0, at_most=2**32 - 1)
    max_seconds: float | None = option(None, "Searches return their best so far after this long.", above=0)
    costs: dict[str, dict[str, float]] | None = option(
        None,
        "costs[true class][predicted class, or an action]. An unlisted mistake costs 1, a right answer 0.",
    )
    positive_class: Any = option(
        None, "The class that curves and a sensitivity are about. By default the rarest."
    )
    sensitivity: float | None = option(None, "The share of the positive class to find.", above=0, at_most=1)

    @property
    def roles(self) -> dict[Role, str]:
        """The columns that are no features, but weigh, group or order the rows, or name their experiments."""
        named: dict[Role, str | None] = {
            "weight": self.weight,
            "group": self.evaluation.group,
            "time": self.evaluation.time,
            "intervention": self.intervention,
        }
        return {role: name for role, name in named.items() if name is not None}
