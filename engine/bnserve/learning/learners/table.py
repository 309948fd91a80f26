"""The table of learners. The API's schema, the command line's help and the console's form come from it."""

from functools import partial

from bnserve.learning.control import Control
from bnserve.learning.learner import Learner, from_search
from bnserve.learning.learners import (
    aode,
    auto,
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
from bnserve.learning.learners.response import learner as response
from bnserve.learning.parameters.options import TableOptions
from bnserve.learning.problem import TrainingProblem
from bnserve.learning.results import Fitted
from bnserve.learning.search import bootstrap, constraints


def _ensemble(problem: TrainingProblem, options: ensemble.EnsembleOptions, control: Control) -> Fitted:
    return (ensemble.learn if problem.numbers is None else response.learn)(problem, options, control)


# `auto` finds its candidates in this same table.
LEARNERS: dict[str, Learner] = {}
LEARNERS |= {
    learner.name: learner
    for learner in (
        Learner(
            "auto",
            "Compares learners on the same folds, and keeps the best.",
            auto.AutoOptions,
            partial(auto.learn, LEARNERS),
            validates=True,
            check=lambda options, columns, target: auto.entrants_of(options, LEARNERS),
        ),
        Learner(
            "naive_bayes",
            "The class is the only parent of every feature.",
            TableOptions,
            from_search(naive_bayes.learn),
        ),
        Learner(
            "selective_naive_bayes",
            "Naive Bayes on the features and bins that classify left-out rows best, as in B-Course.",
            selective_naive_bayes.SelectiveOptions,
            from_search(selective_naive_bayes.learn, own_bins=True),
        ),
        Learner(
            "tan",
            "Each feature has the class and at most one other parent.",
            tan.TanOptions,
            from_search(tan.learn),
        ),
        Learner(
            "aode",
            "The mean of one network for each superparent, a feature that is a parent of all others.",
            aode.AodeOptions,
            from_search(aode.learn),
            single_network=False,
        ),
        Learner(
            "kdb",
            "Features in order of information, each with up to k earlier ones as parents.",
            kdb.KdbOptions,
            from_search(kdb.learn),
        ),
        Learner(
            "ensemble",
            "The calibrated product of many networks on their own bins: the most accurate learner.",
            ensemble.EnsembleOptions,
            _ensemble,
            single_network=False,
        ),
        Learner(
            "bayes_n",
            "Gives each node the parents that pass a significance test and tell enough about it.",
            bayes_n.BayesNOptions,
            from_search(bayes_n.learn, own_bins=True),
            check=bayes_n.check,
        ),
        Learner(
            "markov_blanket",
            "Keeps few features: the parents, children and spouses of the class that earn their cost.",
            markov_blanket.BlanketOptions,
            from_search(markov_blanket.learn),
            check=markov_blanket.check,
        ),
        Learner(
            "bayesian_search",
            "Searches for a well-scoring graph over all the columns, within your constraints.",
            bayesian_search.BayesianSearchOptions,
            from_search(bootstrap.with_bootstrap(bayesian_search.learn, bayesian_search.learn_resample)),
            needs_target=False,
            check=constraints.check,
            needed_columns=constraints.needed_columns,
            for_trials=bootstrap.for_trials,
        ),
        Learner(
            "optimal",
            "Finds the best-scoring graph, for about 20 columns.",
            optimal.OptimalOptions,
            from_search(bootstrap.with_bootstrap(optimal.learn, optimal.learn)),
            needs_target=False,
            check=constraints.check,
            needed_columns=constraints.needed_columns,
            for_trials=bootstrap.for_trials,
        ),
        Learner(
            "expert",
            "Fits tables to your arcs or to a registered network, which may have hidden nodes.",
            expert.ExpertOptions,
            expert.learn,
            needs_target=False,
            check=expert.check,
            needed_columns=expert.needed_columns,
        ),
    )
}
