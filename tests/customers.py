"""A made-up table of customers, whose columns depend on each other."""

import numpy as np
import pandas as pd


def customers(rows, seed):
    rng = np.random.default_rng(seed)
    tenure, size = rng.uniform(1, 60, rows).round(), rng.normal(size=rows)
    fee = (50 + 10 * size + 4 * rng.normal(size=rows)).round(2)
    minutes = (300 + 60 * size + 40 * rng.normal(size=rows)).round()
    plan = np.array(["basic", "plus", "family"])[np.digitize(size + rng.normal(0, 0.5, rows), [-0.4, 0.7])]
    left = rng.random(rows) < 1 / (1 + np.exp(0.1 * tenure - 1 - 0.8 * size))
    columns = {"tenure": tenure, "fee": fee, "minutes": minutes, "plan": plan}
    return pd.DataFrame({**columns, "left": np.where(left, "yes", "no")})
