"""Scores the champion on the rows that a challenger held out, and tells which of them are new to it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from bnserve.bayes_net import BayesNet
from bnserve.core.kernels import Ints
from bnserve.core.model import Model
from bnserve.data.blocks import Block
from bnserve.errors import BnserveError, quote_all
from bnserve.evaluation.results import HeldOut
from bnserve.learning.results import Trained
from bnserve_store.comparison.changes import class_positions
from bnserve_store.comparison.paired_test import independent_rows
from bnserve_store.comparison.row_hashes import TrainingRows, hashed_features
from bnserve_store.comparison.verdict import Contest


@dataclass(frozen=True)
class Champion:
    """`auc` is from its own evaluation. `rows` is None where it is not known what it was trained on."""

    net: BayesNet
    auc: float | None
    rows: TrainingRows | None


@dataclass(frozen=True)
class Challenger:
    """`evaluated_blocks` are the table whose rows `trained.held_out` counts, and which has `column_names`.

    Where that is a test dataset, `training_blocks` are needed too: the two may overlap.
    """

    trained: Trained
    column_names: Collection[str]
    evaluated_blocks: Iterable[Block]
    training_blocks: Iterable[Block] | None = None


def hold_contest(champion: Champion, challenger: Challenger) -> Contest:
    """Raises `BnserveError`, with the reason, where the two cannot be compared."""
    ours, held_out = challenger.trained.model, challenger.trained.held_out
    if not isinstance(held_out, HeldOut):
        raise BnserveError("It was not evaluated, so it has no predictions for held-out rows.")
    truth = _champions_classes(champion.net.model, challenger)[held_out.truth]
    own_rows = None
    if challenger.training_blocks is not None:
        own_rows = TrainingRows.of(challenger.training_blocks, hashed_features(ours, challenger.column_names))
        if held_out.groups is None and (held_out.row_weights % 1).any():  # such weights count no cases
            held_out = replace(held_out, groups=held_out.rows)

    count, first = len(held_out.rows), 0
    chances = np.zeros(count)
    champion_saw, challenger_saw = np.ones(count, np.int64), np.zeros(count, np.int64)
    for block in challenger.evaluated_blocks:
        here = np.flatnonzero((held_out.rows >= first) & (held_out.rows < first + len(block)))
        in_block = held_out.rows[here] - first
        chances[here] = champion.net.predict(block).posteriors[in_block, truth[here]]
        if champion.rows is not None:
            champion_saw[here] = champion.rows.times_seen(block)[in_block]
        if own_rows is not None:
            challenger_saw[here] = own_rows.times_seen(block)[in_block]
        first += len(block)

    # To rule out the true class is a grave mistake, but a few misspelt labels must not decide the contest.
    ruled_out = (truth < 0) | ~(chances > 0)
    chances[ruled_out] = 1 / (max(count, independent_rows(held_out)) + 1)
    # In a table of counts only the rare cases would pass for new, and they do not stand for the rest.
    is_counts = held_out.weights is not None and held_out.groups is None
    freshness = (
        np.zeros(count) if champion.rows is None or is_counts else champion.rows.freshness(champion_saw)
    )
    contest = Contest(held_out, chances, champion_saw == 0, freshness, champion.auc)
    return contest if own_rows is None else contest.reweighted(own_rows.freshness(challenger_saw))


def _champions_classes(champion: Model, challenger: Challenger) -> Ints:
    """For each of the challenger's classes, the champion's, or -1. Refuses a champion that cannot answer."""
    model = challenger.trained.model
    if model.target is None or model.target != champion.target:
        raise BnserveError("Only two classifiers of the same target have log losses that compare.")
    # An imported network has no columns, and may have nodes that no table has.
    read_from = {one.name: one.option[0] if one.option else one.name for one in champion.columns}
    needed = {read_from[name] for name in champion.features if name in read_from}
    if absent := sorted(needed.difference(challenger.column_names)):
        raise BnserveError(f"The data lacks {quote_all(absent)}, which the champion uses.")
    positions = class_positions(model, champion)
    if positions.max() < 0:
        raise BnserveError("The two have different classes.")
    return positions
