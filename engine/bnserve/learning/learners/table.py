"""The table of learners. The API's schema, the command line's help and the console's form come from it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from bnserve.core.options import option
from bnserve.errors import BnserveError, quote, suggest
from bnserve.learning.control import Control
from bnserve.learning.counting.state_table import StateTable
from bnserve.learning.learners import (
    aode,
    bayes_n,
    bayesian_search,
    expert,
    kdb,
    markov_blanket,
    naive_bayes,
    optimal,
    selective_naive_bayes,
    tan,
)
from bnserve.learning.learners.ensemble import learner as ensemble
from bnserve.learning.parameters.counted import Fitted, fit_counted
from bnserve.learning.parameters.incomplete import fit_graph
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.search import constraints
from bnserve.learning.structure import Structure


@dataclass(frozen=True)
class Learner:
    """`structure` and `parameters` are the two stages; `auto` has none of its own.

    A learner that `chooses_bins` gets numeric columns on a fine grid, unless the user fixed their bins.
    `check(options, column names, target)` refuses bad options before any row is read. The columns that
    `needed_columns(options)` names are kept even if they look like ids or hold one value.
    """

    name: str
    summary: str
    options: type
    structure: Callable[[StateTable, Any, Control], Structure] | None
    parameters: Callable[[Any, Any, Control], Fitted] = fit_counted
    needs_target: bool = True
    chooses_bins: bool = False
    single_network: bool = True
    check: Callable[[Any, Sequence[str], str | None], None] = lambda options, columns, target: None
    needed_columns: Callable[[Any], Sequence[str]] = lambda options: ()


@dataclass(frozen=True)
class AutoOptions(TableOptions):
    metric: Literal["log_loss", "brier_score", "accuracy", "balanced_accuracy"] = option(
        "log_loss", "What the candidates are compared by."
    )
    single_network: bool = option(False, "Admit only models that are one readable graph.")
    candidates: tuple[str, ...] | None = option(
        None, "The learners to compare. The first is kept unless another is really better."
    )


LEARNERS: Mapping[str, Learner] = {
    learner.name: learner
    for learner in (
        Learner("auto", "Compares learners on the same folds, and keeps the best.", AutoOptions, None),
        Learner(
            "naive_bayes", "The class is the only parent of every feature.", TableOptions, naive_bayes.learn
        ),
        Learner(
            "selective_naive_bayes",
            "Naive Bayes on the features and bins that classify left-out rows best, as in B-Course.",
            selective_naive_bayes.SelectiveOptions,
            selective_naive_bayes.learn,
            chooses_bins=True,
        ),
        Learner("tan", "Each feature has the class and at most one other parent.", tan.TanOptions, tan.learn),
        Learner(
            "aode",
            "The mean of one network for each superparent, a feature that is a parent of all others.",
            aode.AodeOptions,
            aode.learn,
            single_network=False,
        ),
        Learner(
            "kdb",
            "Features in order of information, each with up to k earlier ones as parents.",
            kdb.KdbOptions,
            kdb.learn,
        ),
        Learner(
            "ensemble",
            "The calibrated product of many networks on their own bins: the most accurate learner.",
            ensemble.EnsembleOptions,
            ensemble.draw_members,
            ensemble.pool_and_correct,
            chooses_bins=True,
            single_network=False,
        ),
        Learner(
            "bayes_n",
            "Gives each node the parents that pass a significance test and tell enough about it.",
            bayes_n.BayesNOptions,
            bayes_n.learn,
            chooses_bins=True,
            check=bayes_n.check,
        ),
        Learner(
            "markov_blanket",
            "Keeps few features: the parents, children and spouses of the class that earn their cost.",
            markov_blanket.BlanketOptions,
            markov_blanket.learn,
            check=markov_blanket.check,
        ),
        Learner(
            "bayesian_search",
            "Searches for a well-scoring graph over all the columns, within your constraints.",
            bayesian_search.BayesianSearchOptions,
            bayesian_search.learn,
            needs_target=False,
            check=constraints.check,
            needed_columns=constraints.needed_columns,
        ),
        Learner(
            "optimal",
            "Finds the best-scoring graph, for about 20 columns.",
            optimal.OptimalOptions,
            optimal.learn,
            needs_target=False,
            check=constraints.check,
            needed_columns=constraints.needed_columns,
        ),
        Learner(
            "expert",
            "Fits tables to your arcs or to a registered network, which may have hidden nodes.",
            expert.ExpertOptions,
            expert.learn,
            fit_graph,
            needs_target=False,
            check=expert.check,
            needed_columns=expert.needed_columns,
        ),
    )
}


def find_learner(name: str) -> Learner:
    if name not in LEARNERS:
        raise BnserveError(f"Unknown learner {quote(name)}. {suggest(name, LEARNERS)}")
    return LEARNERS[name]
