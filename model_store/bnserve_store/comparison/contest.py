"""Scores the champion on the rows that a challenger held out, and tells which of them are new to it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from bnserve.bayes_net import BayesNet
from bnserve.core.model import Model
from bnserve.data.blocks import Block
from bnserve.errors import BnserveError, quote_all
from bnserve.evaluation.kinds import kind_of
from bnserve.learning.results import Trained
from bnserve_store.comparison.measures import MEASURES
from bnserve_store.comparison.row_hashes import TrainingRows, hashed_features
from bnserve_store.comparison.verdict import Contest


@dataclass(frozen=True)
class Champion:
    """`metrics` are from its own evaluation. `rows` is None where it is not known what it was trained on."""

    net: BayesNet
    metrics: Mapping[str, float]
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
    if held_out is None:
        raise BnserveError("It was not evaluated, so it has no predictions for held-out rows.")
    theirs, measure = champion.net.model, MEASURES[kind_of(ours)]
    _check_comparable(theirs, challenger)
    truth = measure.truth_for(theirs, ours, held_out)
    own_rows = None
    if challenger.training_blocks is not None:
        own_rows = TrainingRows.of(challenger.training_blocks, hashed_features(ours, challenger.column_names))
        if held_out.groups is None and (held_out.row_weights % 1).any():  # such weights count no cases
            held_out = held_out.changed(groups=held_out.rows)

    count, first = len(held_out.rows), 0
    places, parts = [], []
    champion_saw, challenger_saw = np.ones(count, np.int64), np.zeros(count, np.int64)
    for block in challenger.evaluated_blocks:
        here = np.flatnonzero((held_out.rows >= first) & (held_out.rows < first + len(block)))
        in_block = held_out.rows[here] - first
        places.append(here)
        parts.append(measure.kept(measure.kind.predict(champion.net, block)[0][in_block], truth[here]))
        if champion.rows is not None:
            champion_saw[here] = champion.rows.times_seen(block)[in_block]
        if own_rows is not None:
            challenger_saw[here] = own_rows.times_seen(block)[in_block]
        first += len(block)

    kept = measure.settled(np.concatenate(parts)[np.concatenate(places).argsort()], held_out)
    # In a table of counts only the rare cases would pass for new, and they do not stand for the rest.
    is_counts = held_out.weights is not None and held_out.groups is None
    freshness = (
        np.zeros(count) if champion.rows is None or is_counts else champion.rows.freshness(champion_saw)
    )
    contest = Contest(
        measure, held_out, kept, champion_saw == 0, freshness, champion.metrics.get(measure.score)
    )
    return contest if own_rows is None else contest.reweighted(own_rows.freshness(challenger_saw))


def _check_comparable(champion: Model, challenger: Challenger) -> None:
    model = challenger.trained.model
    if model.target is None or model.target != champion.target or kind_of(model) is not kind_of(champion):
        raise BnserveError("Only two models of the same target, of the same kind, have losses that compare.")
    # An imported network has no columns, and may have nodes that no table has.
    read_from = {one.name: one.option[0] if one.option else one.name for one in champion.columns}
    needed = {read_from[name] for name in champion.features if name in read_from}
    if absent := sorted(needed.difference(challenger.column_names)):
        raise BnserveError(f"The data lacks {quote_all(absent)}, which the champion uses.")
