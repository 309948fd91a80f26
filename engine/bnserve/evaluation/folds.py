"""Which rows are held out together, and which rows the model that predicts them may learn from."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bnserve.core.kernels import Flags, Floats, Ints
from bnserve.core.options import option
from bnserve.errors import BnserveError, quote
from bnserve.evaluation.results import Predicted
from bnserve.evaluation.rows import Rows, deal, set_aside

DEFAULT_FOLDS = 5
DEFAULT_INTERVAL = 0.95
LARGE_TABLE_ROWS = 50_000
DEFAULT_HOLDOUT = 0.2
MOST_HOLDOUT_ROWS = 100_000
TRAINING_ONLY = -1
# Folds in time share out this much of the table, its latest rows. So each learns from half of it at least.
_FUTURE_SHARE = 0.5
# Of the groups that have both a past and a future, one in so many is scored. The others are learnt from.
_GROUP_TURNS = 3


@dataclass(frozen=True)
class Evaluation:
    folds: int | None = option(
        None,
        "Cross-validation folds; 0 skips evaluation. By default 5, or a holdout on a large table.",
        at_least=0,
        at_most=100,
    )
    holdout: float | None = option(
        None, "Evaluate on this share of the rows, in place of folds.", above=0, at_most=0.9
    )
    dataset: str | None = option(None, "The id of a labelled dataset to evaluate on, in place of folds.")
    group: str | None = option(
        None, "A column whose equal values stay in one fold; by default a repeated id. It is not a feature."
    )
    time: str | None = option(
        None, "A column of dates or numbers: train on the past, and score the future. It is not a feature."
    )
    copies: Literal["auto", "together", "apart"] = option(
        "auto",
        "Rows that repeat far beyond chance count once. With together, other equal rows stay in one fold; "
        "with apart, every row counts.",
    )
    subgroups: tuple[str, ...] = option((), "Columns to report the metrics by. They may be features too.")
    interval: float = option(
        DEFAULT_INTERVAL, "The confidence of the metrics' intervals.", at_least=0.5, at_most=0.999
    )

    @property
    def cross_validates(self) -> bool:
        """Whether the metrics come from rows of the training table."""
        return self.folds != 0 and self.dataset is None


@dataclass(frozen=True, eq=False)
class Folds:
    """`numbers` has the fold that holds out each of the `rows`, or TRAINING_ONLY.

    With `starts`, a fold learns only from the rows before that time.
    """

    rows: Rows
    numbers: Ints
    count: int
    description: str
    starts: Floats | None = None

    def split(self, fold: int) -> tuple[Rows, Rows]:
        """The rows to learn from, and those to predict."""
        rows, held_out = self.rows, self.numbers == fold
        training = ~held_out
        if self.starts is not None and rows.times is not None:
            training = rows.times < self.starts[fold]
            if rows.groups is not None:
                training &= ~np.isin(rows.groups, rows.groups[held_out])
        return rows.take(training).merged(), rows.take(held_out)


def plan_folds(asked: Evaluation, rows: Rows, labels: Ints, rng: np.random.Generator) -> Folds | None:
    """Folds, or one holdout; None where the table has too few rows. `labels` are the strata of `rows`."""
    units = rows.count_units()
    if units < 2:
        if asked.group is not None:
            raise BnserveError(
                f"The group column {quote(asked.group)} has one value, so no rows can be held out."
            )
        return None
    share, how = asked.holdout, "" if asked.group is None else f", grouped by {quote(asked.group)}"
    if asked.group is None and rows.groups is not None and asked.copies == "together":
        how = ", with equal rows kept in one fold"
    if share is None and not asked.folds and len(rows) > LARGE_TABLE_ROWS:
        share = min(DEFAULT_HOLDOUT, MOST_HOLDOUT_ROWS / len(rows))
    if rows.times is not None:
        return _in_time(asked, rows, rows.times, share, how, rng)
    if share is not None:
        rows, held_out = set_aside(rows, labels, share, rng)
        if held_out.all() or not held_out.any():
            return None
        size = rows.take(held_out).count_units() if rows.tallied else held_out.sum()
        return Folds(rows, np.where(held_out, 0, TRAINING_ONLY), 1, f"a holdout of {size:,.0f} rows{how}")
    class_sizes = np.bincount(labels, rows.weights if rows.tallied else None)
    rarest = max(min(class_sizes[class_sizes > 1], default=2), 2)
    rows, numbers = deal(rows, labels, int(min(asked.folds or DEFAULT_FOLDS, rarest, units)), rng)
    # Chance may leave a fold of a small tally empty.
    filled, numbers = np.unique_inverse(numbers) if rows.tallied else (range(numbers.max() + 1), numbers)
    return Folds(rows, numbers, len(filled), f"{len(filled)}-fold cross-validation{how}")


def cross_fitting_parts(held_out: Predicted) -> list[Flags]:
    """Masks over held-out rows. What is tuned outside a part is scored inside it, and so not flattered."""
    parts = held_out.folds
    if parts.min() == parts.max():
        groups = np.arange(len(parts)) if held_out.groups is None else held_out.groups
        distinct, group_of_row = np.unique_inverse(groups)
        parts = np.random.default_rng(0).permutation(len(distinct))[group_of_row] % DEFAULT_FOLDS
    return [parts == part for part in np.unique(parts)]


def _in_time(
    asked: Evaluation, rows: Rows, times: Floats, share: float | None, how: str, rng: np.random.Generator
) -> Folds | None:
    """Each fold scores one stretch of time, the latest first. Rows of the same time are never parted."""
    later = times[times > times.min()]
    if not len(later):
        raise BnserveError(
            f"The time column {quote(asked.time)} has one value, so there is no future to evaluate on."
        )
    count = 1 if share else asked.folds or DEFAULT_FOLDS
    before = 1 - (share or _FUTURE_SHARE) * np.arange(1, count + 1) / count
    ordered = np.sort(times)
    starts = np.maximum(
        ordered[np.minimum(np.rint(before * len(times)), len(times) - 1).astype(int)], later.min()
    )

    group_turns, group_starts = _spanning_groups(rows, times, rng)
    numbers, kept, end = np.full(len(rows), TRAINING_ONLY), list[float](), np.inf
    for start in np.unique(starts)[::-1].tolist():
        has_turn = group_turns == len(kept) % _GROUP_TURNS
        scored = (times >= start) & (times < end) & (has_turn | (group_starts >= start))
        if scored.any() and (rows.groups is None or ((times < start) & ~has_turn).any()):
            numbers[scored], end = len(kept), start
            kept.append(start)
    if not kept:
        return None
    size = f"{np.count_nonzero(numbers >= 0):,} rows by {quote(asked.time)}"
    way = "from the rows before them" if len(kept) == 1 else f"in {len(kept)} folds, each from its past"
    return Folds(rows, numbers, len(kept), f"the latest {size}, predicted {way}{how}", np.array(kept))


def _spanning_groups(rows: Rows, times: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """For each row: its group's turn to be scored though it has a past, and when its group began."""
    if rows.groups is None:
        return np.full(len(rows), -1), times
    distinct, group_of_row = np.unique_inverse(rows.groups)
    firsts = np.full(len(distinct), np.inf)
    np.minimum.at(firsts, group_of_row, times)
    return (rng.permutation(len(distinct)) % _GROUP_TURNS)[group_of_row], firsts[group_of_row]
