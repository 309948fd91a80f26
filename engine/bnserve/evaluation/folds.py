"""Which rows are held out together."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bnserve.core.kernels import Codes, Flags, Ints
from bnserve.core.notices import Notice
from bnserve.core.options import option
from bnserve.errors import BnserveError, quote

DEFAULT_FOLDS = 5
LARGE_TABLE_ROWS = 50_000
DEFAULT_HOLDOUT = 0.2
MOST_HOLDOUT_ROWS = 100_000
TRAINING_ONLY = -1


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
    group: str | None = option(None, "A column whose equal values stay in one fold. It is not a feature.")
    copies: Literal["auto", "together", "apart"] = option(
        "auto", "Whether equal rows stay in one fold. By default they do if rows repeat far beyond chance."
    )

    @property
    def cross_validates(self) -> bool:
        """Whether the metrics come from rows of the training table."""
        return self.folds != 0 and self.dataset is None


@dataclass(frozen=True, eq=False)
class Folds:
    """`numbers[i]` is the fold that holds out the table's row `rows[i]`, or TRAINING_ONLY."""

    rows: Ints
    numbers: Ints
    count: int
    description: str
    warnings: tuple[Notice, ...] = ()

    def split(self, fold: int) -> tuple[Ints, Ints]:
        held_out = self.numbers == fold
        return self.rows[~held_out], self.rows[held_out]


def plan_folds(
    asked: Evaluation,
    rows: Ints,
    labels: Ints,
    features: list[Codes],
    group_codes: Codes | None,
    rng: np.random.Generator,
) -> Folds | None:
    """Stratified folds, or one holdout; None where the table has too few rows for either.

    `labels` are the classes of `rows`. `features` and `group_codes` are whole columns of the table.
    """
    class_sizes = np.bincount(labels)
    groups, how, warnings = _groups(asked, rows, labels, features, group_codes, rng)
    _, leaders, group_of_row, sizes = np.unique_all(groups)
    if len(leaders) < 2:
        if asked.group is not None:
            raise BnserveError(
                f"The group column {quote(asked.group)} has one value, so no rows can be held out."
            )
        return None

    strata = labels[leaders] if asked.group is None else _rarest_classes(labels, group_of_row, class_sizes)
    # Dealing in this order gives each fold its share of every class, and of the large groups.
    order = np.lexsort((rng.permutation(len(leaders)), -sizes, strata))
    numbers = np.empty(len(leaders), np.int64)
    if asked.holdout is not None or (not asked.folds and len(rows) > LARGE_TABLE_ROWS):
        share = asked.holdout or min(DEFAULT_HOLDOUT, MOST_HOLDOUT_ROWS / len(rows))
        held_out = _every_so_often(strata[order], share)
        numbers[order] = np.where(held_out, 0, TRAINING_ONLY)
        description = f"a holdout of {sizes[order[held_out]].sum():,} rows{how}"
        return Folds(rows, numbers[group_of_row], 1, description, warnings)

    rarest = min(class_sizes[class_sizes > 1], default=2)
    count = int(min(asked.folds or DEFAULT_FOLDS, rarest, len(leaders)))
    numbers[order] = np.arange(len(leaders)) % count
    return Folds(rows, numbers[group_of_row], count, f"{count}-fold cross-validation{how}", warnings)


def cross_fitting_parts(folds: Ints) -> list[Flags]:
    """Masks over held-out rows. What is tuned outside a part is scored inside it, and so not flattered."""
    if folds.min() == folds.max():
        folds = np.random.default_rng(0).permutation(len(folds)) % DEFAULT_FOLDS
    return [folds == fold for fold in np.unique(folds)]


def _rarest_classes(labels: Ints, group_of_row: Ints, class_sizes: Ints) -> Ints:
    """For each group, the rank by size of the rarest class in it. One ill visit makes an ill patient."""
    ranks = np.argsort(np.argsort(class_sizes, kind="stable"))
    rarest = np.full(group_of_row.max() + 1, len(ranks))
    np.minimum.at(rarest, group_of_row, ranks[labels])
    return rarest


def _every_so_often(strata: Ints, share: float) -> Flags:
    """Pick this share of the places, evenly, and at least one of each sorted stratum that has several."""
    share = min(max(share, 1 / len(strata)), 1 - 1 / len(strata))
    picked = np.diff(np.floor(np.arange(len(strata) + 1) * share + 0.5)) > 0
    _, starts, lengths = np.unique(strata, return_index=True, return_counts=True)
    missed = (lengths > 1) & ~np.logical_or.reduceat(picked, starts)
    picked[(starts + lengths - 1)[missed]] = True
    return picked


def _groups(
    asked: Evaluation,
    rows: Ints,
    labels: Ints,
    features: list[Codes],
    group_codes: Codes | None,
    rng: np.random.Generator,
) -> tuple[Codes, str, tuple[Notice, ...]]:
    apart = np.arange(len(rows))
    if group_codes is not None:
        codes = group_codes[rows]
        return np.where(codes < 0, -1 - apart, codes), f", grouped by {quote(asked.group)}", ()
    if asked.copies == "apart" or not features:
        return apart, "", ()
    prints = _fingerprints(features, [rows] * len(features), rng)
    how = ", with equal rows kept in one fold"
    if asked.copies == "together":
        return prints, how, ()
    copies = _copies(prints)
    if copies < 0.05 * len(rows):
        return apart, "", ()

    # Shuffling each column within its class shows how many rows would be equal by chance.
    shuffles = (rows[np.argsort(labels + rng.random(len(rows)))] for _ in features)
    by_chance = _copies(_fingerprints(features, shuffles, rng))
    if copies < 4 * by_chance + max(0.05 * len(rows), 10):
        return apart, "", ()
    warning = Notice(
        "copies",
        f"{copies:,} of the {len(rows):,} rows are copies of other rows, where chance would give about "
        f"{by_chance:,}. Copies were kept in one fold, so that the metrics hold for new rows.",
    )
    return prints, how, (warning,)


def _fingerprints(columns: list[Codes], rows: Iterable[Ints], rng: np.random.Generator) -> Ints:
    """A 64-bit hash of each row, each column being read at its own rows."""
    factors = rng.integers(2**63, size=len(columns)) | 1
    return sum(codes[at] * factor for codes, at, factor in zip(columns, rows, factors, strict=True))  # type: ignore[return-value]


def _copies(prints: Ints) -> int:
    return int((np.diff(np.sort(prints)) == 0).sum())
