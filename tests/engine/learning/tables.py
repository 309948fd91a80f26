"""Made-up tables, and a short way to train on them."""

from functools import partial

import numpy as np
import pandas as pd

from bnserve.core.options import parse
from bnserve.data.schema.coding import code_frame
from bnserve.learning.control import Control
from bnserve.learning.discretize.binning import Binning, discretize
from bnserve.learning.spec import TrainingSpec
from bnserve.learning.train import code_table, train


def trained(table, learner, options=None, *, target="y", base=None, threads=1, on_progress=None, **settings):
    request = {"learner": learner, "options": options or {}, "target": target, "evaluation": {"folds": 0}}
    spec = parse(TrainingSpec, request | settings)
    coded = code_table(partial(code_frame, table), list(table), spec, base)
    return train(coded, spec, threads=threads, on_progress=on_progress, base=base)


def states_of(table):
    return discretize(code_frame(table).coded, None, None, Binning(), Control())


def noisy_copy(random, values, errors, states=2):
    return np.where(random.random(len(values)) < errors, random.integers(states, size=len(values)), values)


def with_gaps(random, values, share):
    return pd.Series(values).mask(random.random(len(values)) < share)


def words(**columns):
    """Numbers as categories, with NaN for a gap."""
    return pd.DataFrame(columns).map(lambda value: f"s{value:.0f}", na_action="ignore")


def tangled(seed, columns=5, rows=300):
    """Each column is a noisy function of up to two earlier ones."""
    random, made = np.random.default_rng(seed), []
    for place in range(columns):
        states = random.integers(2, 4)
        causes = [made[cause] for cause in random.permutation(place)[:2]]
        made.append(
            noisy_copy(random, sum(causes, np.zeros(rows, int)) % states, 0.5 if causes else 1, states)
        )
    return words(**{f"v{place}": made[place] for place in random.permutation(columns)})


def mixed(rows=400, seed=0):
    """Numbers, words and flags, with gaps; `y` can be told from them nine times in ten."""
    random = np.random.default_rng(seed)
    y = random.integers(2, size=rows)
    return pd.DataFrame(
        {
            "weight": with_gaps(random, 2.5 * y + random.normal(size=rows), 0.1),
            "visits": random.poisson(2 + 3 * y),
            "ward": with_gaps(
                random, np.array(["east", "west", "north"])[noisy_copy(random, y, 0.4, 3)], 0.1
            ),
            "smokes": noisy_copy(random, y, 0.5).astype(bool),
            "noise": random.normal(size=rows),
            "y": np.array(["ill", "well"])[y],
        }
    )


def same_model(one, other):
    pairs = list(zip(one.members, other.members, strict=True))
    return one.variables == other.variables and all(
        a.network.variables == b.network.variables
        and a.network.parents == b.network.parents
        and all(map(np.array_equal, a.network.tables, b.network.tables))
        for a, b in pairs
    )
