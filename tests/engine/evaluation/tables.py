"""A made-up clinical table, for the tests of reports."""

import numpy as np
import pandas as pd
from scipy.special import expit

SITES = ["Eastbrook", "Northgate", "Southmead"]


def clinic(rows, seed=0):
    """About one in six has `y`. The risk is higher at Eastbrook."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": random.normal(60, 12, rows).round(),
            "sex": random.choice(["F", "M"], rows),
            "marker": random.normal(size=rows).round(2),
            "smoker": random.choice(["no", "yes"], rows),
            "site": random.choice(SITES, rows),
            "seen": pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(900, size=rows), "D"),
        }
    )
    logit = 0.06 * table["age"] + table["marker"] + 0.6 * (table["smoker"] == "yes") - 6.3
    risk = expit(logit + 0.9 * (table["site"] == SITES[0]))
    return table.assign(y=np.where(random.random(rows) < risk, "yes", "no"))
