"""Made-up tables whose column `y` is a number."""

import numpy as np
import pandas as pd

from bnserve import BayesNetRegressor


def stays(rows=600, seed=0):
    """A skewed length of stay, which grows with age and doubles in one ward."""
    random = np.random.default_rng(seed)
    age, is_surgical = random.uniform(20, 90, rows).round(1), random.random(rows) < 0.4
    days = np.exp(age / 35 + random.normal(0, 0.25, rows)) * (1 + is_surgical)
    ward = np.where(is_surgical, "surgical", "medical")
    return pd.DataFrame({"age": age, "ward": ward, "noise": random.normal(size=rows), "y": days.round(4)})


def regressor(table, learner="tan", options=None, sample_weight=None, **settings):
    return BayesNetRegressor(learner, options, **settings).fit(
        table.drop(columns="y"), table["y"], sample_weight
    )
