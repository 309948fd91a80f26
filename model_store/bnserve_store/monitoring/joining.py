"""Which outcome belongs to which prediction, where an id may be predicted again and an outcome corrected.

An outcome settles the last prediction of its id that was made before it arrived or, if there was none, the
first after. Of several outcomes that settle one prediction, the last stands. It also holds for the earlier
predictions of that id, back to the last one that another outcome settled.
"""

import pandas as pd


def join_outcomes(predictions: pd.DataFrame, outcomes: pd.DataFrame) -> pd.DataFrame:
    """The predictions that have an `outcome`, by time. Those that share one have the same `id` and `settled`.

    Both tables have `id` and `time`, and are in the order of arrival. An empty outcome withdraws the last.
    """
    cases, _ = pd.factorize(pd.concat([predictions["id"], outcomes["id"]]))
    outcomes = outcomes.assign(case=cases[len(predictions) :]).sort_values("time", kind="stable")
    predictions = predictions.assign(case=cases[: len(predictions)]).sort_values("time", kind="stable")
    moments = predictions[["case", "time"]].assign(settled=predictions["time"])
    before, after = (
        pd.merge_asof(outcomes, moments, on="time", by="case", direction=direction)
        for direction in ("backward", "forward")
    )
    outcomes = before.assign(settled=before["settled"].fillna(after["settled"])).dropna(subset="settled")
    standing = outcomes.drop_duplicates(["case", "settled"], keep="last").sort_values("settled")
    joined = pd.merge_asof(
        predictions,
        standing[["case", "settled", "outcome"]],
        left_on="time",
        right_on="settled",
        by="case",
        direction="forward",
    )
    return joined.dropna(subset="outcome").drop(columns="case")
