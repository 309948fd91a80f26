"""Whether a newly trained model should replace the champion."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from bnserve.core.column import Column
from bnserve.core.kernels import Floats, Ints
from bnserve.core.model import Model
from bnserve.data.encoding.encoder import Encoder
from bnserve.errors import BnserveError, quote, quote_all
from bnserve.evaluation.metrics import log_losses
from bnserve.learning.results import Trained
from bnserve_store.actions.promote import Claim
from bnserve_store.cache.loading import Loaded
from bnserve_store.comparison import row_hashes
from bnserve_store.errors import NotFound
from bnserve_store.jobs.records import Order
from bnserve_store.store import Store
from bnserve_worker.inputs import Inputs, load_pinned


def challenge(
    store: Store, order: Order, inputs: Inputs, trained: Trained, check: Callable[[], None]
) -> Claim:
    """`check` is called often, and stops the work by raising."""
    if order.promote == "never":
        return Claim(False, "The request did not ask for promotion.")
    if order.champion is None:
        return Claim(True, "The model had no champion.")
    if order.champion.target != trained.model.target:
        targets = f"{quote(order.champion.target)}, not {quote(trained.model.target)}"
        return Claim(False, f"The champion has another target: {targets}.")
    if order.promote == "always":
        return Claim(True, "The request asked for promotion.", order.champion.source)
    try:
        champion = load_pinned(store, order.champion)
        ours, theirs = _losses_on_unseen_rows(store, champion, inputs, trained, check)
    except BnserveError as reason:
        return Claim(False, f"It could not be compared with the champion. {reason}")
    loss, champion_loss = float(ours.mean()), float(theirs.mean())
    return Claim(
        loss < champion_loss,
        f"Its log loss is {loss:.4f}, against {champion_loss:.4f} for version {champion.number}, on "
        f"{len(ours):,} rows that neither was trained on.",
        order.champion.source,
        {"rows": len(ours), "log_loss": loss, "champion_log_loss": champion_loss},
    )


def _losses_on_unseen_rows(
    store: Store, champion: Loaded, inputs: Inputs, trained: Trained, check: Callable[[], None]
) -> tuple[Floats, Floats]:
    held_out, model = trained.held_out, champion.net.model
    if trained.model.target is None:
        raise BnserveError("A network with no target has no log loss.")
    if held_out is None:
        raise BnserveError("It was not evaluated, so it has no predictions for held-out rows.")
    sources = inputs.test_sources or inputs.sources
    names = {name for source in sources for name in source.dataset.column_names}
    if model.columns and (absent := [name for name in model.features if name not in names]):
        raise BnserveError(f"The data lacks {quote_all(absent)}, which the champion uses.")
    columns = [column for column in row_hashes.hashed_columns(model) if column.name in names]
    seen = _trained_on(store, champion, columns)

    truth = _champion_classes(model, trained.model)[held_out.truth]
    chances, hashes, first = np.zeros(len(truth)), [], 0
    for block in inputs.evaluated_blocks(trained.model.columns):
        check()
        hashes.append(row_hashes.hash_rows(block, columns))
        here = np.flatnonzero((held_out.rows >= first) & (held_out.rows < first + len(block)) & (truth >= 0))
        chances[here] = champion.net.predict(block).posteriors[held_out.rows[here] - first, truth[here]]
        first += len(block)
    new = row_hashes.unseen(np.concatenate(hashes), seen)[held_out.rows]
    if not new.any():
        raise BnserveError("The champion was trained on every row that was held out. Add new rows.")
    ours = log_losses(held_out.truth[new], held_out.posteriors[new])
    return ours, log_losses(np.zeros(len(ours), np.int64), chances[new, None])


def _trained_on(store: Store, champion: Loaded, columns: list[Column]) -> row_hashes.Hashes:
    model, version = champion.net.model, champion.version
    with suppress(NotFound):
        if version.datasets or not model.columns:  # an imported network has seen no rows that we know of
            return row_hashes.trained_on(store.datasets, store.runs, version, model, columns)
    raise BnserveError("Its training data is gone, so the rows that it never saw cannot be told.")


def _champion_classes(champion: Model, challenger: Model) -> Ints:
    """For each of the challenger's classes, the champion's; -1 for one that it gives no chance."""
    theirs, ours = champion.target_variable, challenger.target_variable
    reader = Encoder(champion.columns, (theirs,), None)
    classes = np.full(len(ours.states), -1)
    for position, label in enumerate(challenger.labels):
        with suppress(BnserveError):
            classes[position] = reader.state_of(0, label)
    if theirs.cuts != ours.cuts or classes.max() < 0:
        raise BnserveError("The two have different classes.")
    return classes
