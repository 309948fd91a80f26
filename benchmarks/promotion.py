"""How often `if_better` lets a worse model in, and a clearly better one, over seeded retrainings.

Each retraining draws a population, trains a champion and a challenger with one of three learners, and holds
the contest as a worker would. Which is really better is measured on further rows, whose labels are right.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from benchmarks.timing import Row
from bnserve.bayes_net import BayesNet
from bnserve.data.blocks import Block
from bnserve.data.reading import read_blocks
from bnserve.evaluation.labelled import evaluate
from bnserve.functions import train_frame
from bnserve.learning.results import Trained
from bnserve_store.comparison.contest import Challenger, Champion, hold_contest
from bnserve_store.comparison.row_hashes import TrainingRows, hashed_features
from bnserve_store.comparison.verdict import judge

# For each kind of table, how many features it has, and whether they are numbers or take two values.
TABLES = {
    "few distinct rows": (3, False),
    "some rows repeat": (10, False),
    "all rows distinct": (5, True),
    "groups": (5, True),
    "weights": (5, True),
    "a table of counts": (6, False),
}
DATA = ("old and new rows", "new rows alone", "the same rows")
LABELS = ("labels right", "labels corrected", "labels corrupted")
# Which feature the champion goes without, and which the challenger. The first is strong, the last weak.
HANDICAPS = ((None, None), (0, None), (None, 0), (None, -1))
LEARNERS = ("naive_bayes", "tan", "ensemble")
KINDS = list(product(TABLES, DATA, LABELS, HANDICAPS, LEARNERS))
STRIDE = 245  # shares no factor with the number of kinds, so that any few seeds in a row are a mixed lot

CLEARLY = 0.05  # in log loss
TRUTH_ROWS = 20_000
VISITS = 3


@dataclass(frozen=True)
class Retraining:
    """`gain` is by how much the challenger's log loss is really the lower."""

    kinds: tuple[str, ...]
    gain: float
    promoted: bool


def draw(
    table: str, rows: int, strengths: np.ndarray, share: float, rng: np.random.Generator
) -> pd.DataFrame:
    ill = rng.random(rows) < share
    cells = rng.normal(size=(rows, len(strengths))) + np.outer(ill - 0.5, strengths)
    extra = {}
    if table == "groups":
        cells = np.repeat(cells, VISITS, axis=0) + rng.normal(0, 0.1, (rows * VISITS, len(strengths)))
        ill, extra = np.repeat(ill, VISITS), {"patient": np.repeat(rng.integers(10**12, size=rows), VISITS)}
    elif table == "weights":
        extra = {"w": rng.lognormal(-0.5, 1, rows)}
    elif not TABLES[table][1]:
        cells = np.where(cells > 0, "high", "low")
    return pd.DataFrame(cells).add_prefix("x").assign(**extra, y=np.where(ill, "ill", "well"))


def mislabelled(frame: pd.DataFrame, share: float, rng: np.random.Generator) -> pd.DataFrame:
    wrong = rng.random(len(frame)) < share
    return frame.assign(y=np.where((frame["y"] == "ill") ^ wrong, "ill", "well"))


def fit(frame: pd.DataFrame, learner: str, without: int | None) -> Trained:
    features = [name for name in frame if name.startswith("x")]
    settings = {
        "target": "y",
        "learner": learner,
        "seed": 0,
        "weight": "w" if "w" in frame else None,
        "columns": {} if without is None else {features[without]: {"kind": "ignored"}},
        "evaluation": {"group": "patient"} if "patient" in frame else {},
    }
    return train_frame(frame, settings, 1)


def blocks(frame: pd.DataFrame) -> list[Block]:
    return list(read_blocks(frame.to_parquet(index=False)))


def retrain(seed: int) -> Retraining:
    rng = np.random.default_rng(seed)
    table, data, labels, handicaps, learner = KINDS[seed * STRIDE % len(KINDS)]
    strengths = np.array([rng.uniform(1.4, 2.4), *rng.uniform(0.2, 0.7, TABLES[table][0] - 1)])
    share, noise = rng.uniform(0.2, 0.5), rng.uniform(0.05, 0.3)
    sizes = (rng.choice([500, 2000, 5000]), rng.choice([300, 1000, 4500]), TRUTH_ROWS)
    old, new, truth = (draw(table, rows, strengths, share, rng) for rows in sizes)

    champion_rows = mislabelled(old, noise, rng) if labels == "labels corrected" else old
    latest = old if data == "the same rows" else new
    latest = mislabelled(latest, noise, rng) if labels == "labels corrupted" else latest
    rows = pd.concat([old, latest], ignore_index=True) if data == "old and new rows" else latest
    if table == "a table of counts":
        champion_rows, rows = (frame.value_counts().reset_index(name="w") for frame in (champion_rows, rows))
    champion, challenger = fit(champion_rows, learner, handicaps[0]), fit(rows, learner, handicaps[1])

    seen = TrainingRows.of(blocks(champion_rows), hashed_features(champion.model))
    contest = hold_contest(
        Champion(BayesNet(champion.model), champion.scores.metrics, seen),
        Challenger(challenger, list(rows), blocks(rows)),
    )
    before, after = (
        evaluate(BayesNet(one.model), [truth]).scores.metrics["log_loss"] for one in (champion, challenger)
    )
    return Retraining((table, data, labels, learner), before - after, judge(contest).wins)


def shares_promoted(retrainings: list[Retraining], kind: str = "All") -> list[Row]:
    some = [one for one in retrainings if kind == "All" or kind in one.kinds]
    worse = [one.promoted for one in some if one.gain < 0]
    better = [one.promoted for one in some if one.gain >= CLEARLY]
    shares = {
        f"of {len(worse)} worse models, kept out": (1 - np.mean(worse), 95),
        f"of {len(better)} clearly better ones, let in": (np.mean(better), 90),
    }
    return [
        Row(f"{kind}: {what}", 100 * share, "%", "wanted", wanted, target=1, higher_is_better=True)
        for what, (share, wanted) in shares.items()
    ]


def run() -> list[Row]:
    retrainings = [retrain(seed) for seed in range(len(KINDS))]
    kinds = ("All", *TABLES, *DATA, *LABELS, *LEARNERS)
    return [row for kind in kinds for row in shares_promoted(retrainings, kind)]
