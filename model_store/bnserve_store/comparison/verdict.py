"""Whether a challenger is better than the champion, from their predictions for the same labelled rows.

1. Compare the log losses on the rows that are new to the champion. Where that settles nothing, compare them
   on all held-out rows. Those flatter the champion, so a win there is safe too. Each of the two tests lets
   a model that is no better through at most 2.5% of the time.
2. Labels that have become noisy reward the timid model that learnt from them. What gives that away is an AUC
   below the one that the champion had. A challenger far below it stays out. One that is a little below it
   must also beat the champion as it would answer if it knew of the noise.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnserve.core.kernels import Flags, Floats
from bnserve.evaluation.metrics import log_losses, score
from bnserve.evaluation.results import HeldOut
from bnserve_store.comparison.paired_test import Difference, independent_rows, paired_difference

FEWEST_ROWS = 20
# Far worse: it keeps less than this share of the champion's lead over a coin flip.
_LEAST_SHARE_OF_SKILL = 2 / 3
_COIN_FLIP_AUC = 0.5
_EM_STEPS = 100


@dataclass(frozen=True, eq=False)
class Contest:
    """Each array has an entry for each row that the `challenger` held out, which has the weights and groups.

    `champion_chances` are what the champion gave to the true class. `new` marks the rows whose features it
    never saw, and `freshness` reweighs the rows so that they stand for fresh ones. `champion_auc` is what
    the champion scored in its own evaluation, if it had one.
    """

    challenger: HeldOut
    champion_chances: Floats
    new: Flags
    freshness: Floats
    champion_auc: float | None

    def reweighted(self, factors: Floats) -> "Contest":
        """With each row's weight multiplied by its factor, and without the rows that then have none."""
        weights = self.challenger.row_weights * factors
        kept = weights > 0
        rows = replace(self.challenger, weights=weights).take(kept)
        return Contest(
            rows, self.champion_chances[kept], self.new[kept], self.freshness[kept], self.champion_auc
        )


@dataclass(frozen=True)
class Verdict:
    wins: bool
    reason: str
    figures: Mapping[str, Any]


def judge(contest: Contest) -> Verdict:
    on_fresh_rows = contest.reweighted(contest.freshness)
    fresh, whole = _difference(on_fresh_rows), _difference(contest)
    whole_wins = whole is not None and whole.high < 0
    if fresh is not None and (fresh.high < 0 or fresh.low > 0 or not whole_wins):
        return _verdict(on_fresh_rows, fresh, flattered=False)
    if whole is not None:
        return _verdict(contest, whole, flattered=True)
    count = independent_rows(contest.challenger)
    reason = (
        f"There is too little evidence. It takes {FEWEST_ROWS} held-out rows, or groups of rows, that the "
        f"new version was not trained on, and there are {count:.0f}."
    )
    return Verdict(False, reason, _counts(contest))


def _difference(contest: Contest) -> Difference | None:
    """The challenger's log loss less the champion's; None if there are too few rows to tell."""
    if round(independent_rows(contest.challenger)) < FEWEST_ROWS:
        return None
    ours = log_losses(contest.challenger.truth, contest.challenger.posteriors)
    return paired_difference(ours + np.log(contest.champion_chances), contest.challenger)


def _verdict(contest: Contest, difference: Difference, flattered: bool) -> Verdict:
    counts = _counts(contest)
    champion_loss = float(np.average(-np.log(contest.champion_chances), weights=contest.challenger.weights))
    loss = champion_loss + difference.mean
    figures = {
        **counts,
        "log_loss": loss,
        "champion_log_loss": champion_loss,
        "difference": difference.mean,
        "interval": [difference.low, difference.high],
    }
    facts = (
        f"Its log loss is {loss:.4f}, against the champion's {champion_loss:.4f}, on {counts['rows']:,} "
        f"rows: a difference of {difference.mean:+.4f} (95% interval {difference.low:+.4f} to "
        f"{difference.high:+.4f})."
    )
    if flattered and counts["new_rows"] < counts["rows"]:
        seen = counts["rows"] - counts["new_rows"]
        facts += f" The champion may have been trained on {seen:,} of these rows."
    if difference.high < 0:
        doubt = _doubt_about_labels(contest)
        return Verdict(doubt is None, f"{doubt or 'It is better.'} {facts}", figures)
    if difference.low > 0 and not flattered:
        return Verdict(False, f"It is worse. {facts}", figures)
    return Verdict(False, f"There is too little evidence that it is better. {facts}", figures)


def _counts(contest: Contest) -> dict[str, int]:
    """A row of a table of counts may be in several folds, and is still one row."""
    rows = contest.challenger.rows
    return {"rows": len(np.unique(rows)), "new_rows": len(np.unique(rows[contest.new]))}


def _doubt_about_labels(contest: Contest) -> str | None:
    """Why a lower log loss may come from nothing but noisy labels, if it may."""
    former = contest.champion_auc
    if former is not None:
        auc, error = _auc_and_error(contest.challenger)
        if auc + error >= former:
            return None
        if auc + error - _COIN_FLIP_AUC < _LEAST_SHARE_OF_SKILL * (former - _COIN_FLIP_AUC):
            return (
                f"It is far worse than the champion was: its AUC is {auc:.2f}, where the champion's was "
                f"{former:.2f}. Check the new data and its labels."
            )
    difference = _difference(replace(contest, champion_chances=_allowing_for_noise(contest)))
    if difference is not None and difference.high < 0:
        return None
    return "There is too little evidence that it is better: wrong labels alone would give it its lead."


def _auc_and_error(rows: HeldOut) -> tuple[float, float]:
    """The error is an upper bound (Birnbaum and Klose 1957), which the smaller class sets."""
    auc = score(replace(rows, folds=np.zeros_like(rows.folds)), ()).metrics.get("auc")
    if auc is None:  # the rows are all of one class
        return _COIN_FLIP_AUC, 0.0
    shares = np.bincount(rows.truth, rows.row_weights) / rows.row_weights.sum()
    smaller_sides = np.minimum(shares, 1 - shares)[shares > 0] * independent_rows(rows)
    return auc, float(np.sqrt(max(auc * (1 - auc), 0.0) / smaller_sides).mean())


def _allowing_for_noise(contest: Contest) -> Floats:
    """The champion's chances if some rows are labelled at random. EM finds how many, with each class."""
    truth, weights = contest.challenger.truth, contest.challenger.row_weights
    shares = weights / weights.sum()
    at_random: Any = 0.2 * np.bincount(truth, shares)
    for _ in range(_EM_STEPS):
        chances = (1 - at_random.sum()) * contest.champion_chances + at_random[truth]
        at_random = np.bincount(truth, shares * at_random[truth] / chances)
    return np.asarray(chances)
