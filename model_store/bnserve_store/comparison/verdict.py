"""Whether a challenger is better than the champion, from their predictions for the same labelled rows.

1. Compare the log losses, or a number's pinball losses, on the rows that are new to the champion. Where that
   settles nothing, compare them on all held-out rows. Those flatter the champion, so a win there is safe
   too. Each of the two tests lets a model that is no better through at most 2.5% of the time.
2. Labels that have become noisy reward the timid model that learnt from them. What gives that away is an AUC,
   or a skill, below the one that the champion had. A challenger far below it stays out. One that is a little
   below it must also beat the champion as it would answer if it knew of the noise.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bnserve.core.kernels import Flags, Floats
from bnserve.evaluation.comparison import LOSSES
from bnserve.evaluation.results import Predicted
from bnserve_store.comparison.measures import Measure
from bnserve_store.comparison.paired_test import Difference, independent_rows, paired_difference

FEWEST_ROWS = 20
# Far worse: it keeps less than this share of the champion's lead over chance.
_LEAST_SHARE_OF_SKILL = 2 / 3


@dataclass(frozen=True, eq=False)
class Contest:
    """Each array has an entry for each row that the `challenger` held out, which has the weights and groups.

    `champion` is what the `measure` kept of the champion's answers. `new` marks the rows whose features it
    never saw, and `freshness` reweighs the rows so that they stand for fresh ones. `champion_score` is what
    the champion scored in its own evaluation, if it had one.
    """

    measure: Measure
    challenger: Predicted
    champion: Floats
    new: Flags
    freshness: Floats
    champion_score: float | None

    @property
    def metric(self) -> str:
        return self.measure.kind.criteria[0]

    @property
    def champion_losses(self) -> Floats:
        return self.measure.losses(self.champion, self.challenger)

    def reweighted(self, factors: Floats) -> "Contest":
        """With each row's weight multiplied by its factor, and without the rows that then have none."""
        weights = self.challenger.row_weights * factors
        kept = weights > 0
        rows = self.challenger.changed(weights=weights).take(kept)
        return replace(
            self,
            challenger=rows,
            champion=self.champion[kept],
            new=self.new[kept],
            freshness=self.freshness[kept],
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
    """The challenger's loss less the champion's; None if there are too few rows to tell."""
    if round(independent_rows(contest.challenger)) < FEWEST_ROWS:
        return None
    rows, theirs = contest.challenger, contest.champion_losses
    unit = contest.measure.kind.loss_unit(theirs, rows)
    return paired_difference(LOSSES[contest.metric](rows) - theirs, rows, unit)


def _verdict(contest: Contest, difference: Difference, flattered: bool) -> Verdict:
    counts = _counts(contest)
    champion_loss = float(np.average(contest.champion_losses, weights=contest.challenger.weights))
    loss = champion_loss + difference.mean
    figures = {
        **counts,
        contest.metric: loss,
        f"champion_{contest.metric}": champion_loss,
        "difference": difference.mean,
        "interval": [difference.low, difference.high],
    }
    digits = int(np.clip(3 - np.floor(np.log10(champion_loss or 1)), 0, 20))  # four of them count
    ours, theirs = (f"{value:,.{digits}f}" for value in (loss, champion_loss))
    mean, low, high = (
        f"{value:+,.{digits}f}" for value in (difference.mean, difference.low, difference.high)
    )
    facts = (
        f"Its {contest.metric.replace('_', ' ')} is {ours}, against the champion's {theirs}, on "
        f"{counts['rows']:,} rows: a difference of {mean} (95% interval {low} to {high})."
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
    """Why a lower loss may come from nothing but noisy labels, if it may."""
    measure, former = contest.measure, contest.champion_score
    if former is not None:
        score, error = measure.score_and_error(contest.challenger)
        if score + error >= former:
            return None
        if score + error - measure.by_chance < _LEAST_SHARE_OF_SKILL * (former - measure.by_chance):
            return (
                f"It is far worse than the champion was: its {measure.score_title} is {score:.2f}, where the "
                f"champion's was {former:.2f}. Check the new data and its labels."
            )
    wiser = measure.allowing_for_noise(contest.champion, contest.challenger)
    difference = _difference(replace(contest, champion=wiser))
    if difference is not None and difference.high < 0:
        return None
    return "There is too little evidence that it is better: wrong labels alone would give it its lead."
