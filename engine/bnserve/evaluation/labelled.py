"""A finished model scored on a table: by its target or, with no target, by its log-likelihood."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from bnserve.bayes_net import BayesNet
from bnserve.core.kernels import Codes, Flags
from bnserve.core.model import Model
from bnserve.core.notices import Notice, distinct
from bnserve.data.encoding.encoder import Encoder
from bnserve.errors import BnserveError, quote
from bnserve.evaluation.hiding import Hiding, rows_to_try
from bnserve.evaluation.kinds import kind_of
from bnserve.evaluation.likelihood import floored, row_log_likelihoods, score_likelihoods
from bnserve.evaluation.results import Likelihoods, PartlyKnown, Predicted, Scores
from bnserve.evaluation.rows import Rows
from bnserve.inference.mixture import Mixture
from bnserve.inference.prediction import Predictor


class Evaluated(NamedTuple):
    scores: Scores
    held_out: Predicted | None
    warnings: tuple[Notice, ...]


def evaluate(net: BayesNet, blocks: Iterable[Any], seed: int = 1) -> Evaluated:
    """The bare metrics, with each row counted once."""
    scored, warnings = score_rows(net, blocks, seed)
    if isinstance(scored, Likelihoods):
        return Evaluated(score_likelihoods(scored), None, warnings)
    return Evaluated(kind_of(net.model).score(scored, net.model.target_variable.states), scored, warnings)


def score_rows(
    net: BayesNet, blocks: Iterable[Any], seed: int
) -> tuple[Predicted | Likelihoods, tuple[Notice, ...]]:
    """Predict the rows whose true value is known. Each block is anything that `predict` takes.

    The `seed` draws the rows that are scored with cells hidden too, and those cells.
    """
    model = net.model
    if model.target is None:
        return _likelihoods(model, blocks)
    target, kind = model.target_variable, kind_of(model)
    read_truths, tried = kind.truth_reader(model), _TriedRows(model, np.random.default_rng(seed))
    warnings: list[Notice] = []
    parts, unseen = [], 0
    for block in blocks:
        (answered, notices), truths = kind.predict(net, block), read_truths(block)
        parts.append((truths.values, truths.known, answered))
        tried.add(block, truths.known)
        warnings += notices
        unseen += truths.unseen
    if not any(known.any() for _, known, _ in parts):
        raise BnserveError(f"No row has {kind.a_value} in the column {quote(target.name)}.")
    truth, known, answers = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    rows = np.flatnonzero(known)
    if unseen:
        warnings.append(
            Notice(
                "unseen_classes",
                f"{unseen:,} rows have a class that the model does not know, and were not scored.",
            )
        )
    if unlabelled := len(truth) - len(rows) - unseen:
        warnings.append(
            Notice("unscored_rows", f"{unlabelled:,} rows have no {quote(target.name)}, and were not scored.")
        )
    held_out = kind.held_out(Rows(rows), truth[rows], answers[rows], np.zeros_like(rows), tried.predict())
    return held_out.with_answers(held_out.answers, model.costs), distinct(warnings)


def held_out_batch(held_out: Predicted, model: Model) -> pa.RecordBatch:
    """The predictions as a table, in the order of their rows. `row` counts from 0."""
    held_out = held_out.take(np.argsort(held_out.rows, kind="stable"))
    carried = {"row": pa.array(held_out.rows), "fold": pa.array(held_out.folds)}
    if held_out.weights is not None:
        carried["weight"] = pa.array(held_out.weights)
    return kind_of(model).batch(held_out, model, carried)


class _TriedRows:
    """A fair sample of the labelled rows as they stream past: those that draw the least lots."""

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self._predictor, self._rng = Predictor(model), rng
        # An imported network does not say which of its nodes are inputs, and gets no levels.
        self._features = [
            each.name for each in model.columns if each.name in model.index and each.name != model.target
        ]
        self._lots, self._places, self._seen = np.empty(0), np.empty(0, np.int64), 0
        self._codes: Codes = np.empty((len(self._predictor.scorer.variables), 0), np.int16)

    def add(self, block: Any, is_labelled: Flags) -> None:
        if not self._features:
            return
        codes = self._predictor.encoder.encode(block).codes[:, is_labelled]
        lots = np.append(self._lots, self._rng.random(codes.shape[1]))
        places = np.append(self._places, self._seen + np.arange(codes.shape[1]))
        kept = np.sort(np.argsort(lots)[: rows_to_try(len(self._features))])
        self._lots, self._places, self._codes = (
            lots[kept],
            places[kept],
            np.hstack([self._codes, codes])[:, kept],
        )
        self._seen += codes.shape[1]

    def predict(self) -> PartlyKnown | None:
        hiding = Hiding.draw(self._features, len(self._places), self._rng)
        by_level = hiding.answers(self._predictor, self._codes)
        return PartlyKnown(self._places, by_level) if by_level else None


def _likelihoods(model: Model, blocks: Iterable[Any]) -> tuple[Likelihoods, tuple[Notice, ...]]:
    encoder, mixture = Encoder(model.columns, model.variables), Mixture(model)
    warnings: list[Notice] = []
    parts, has_states = [], []
    for block in blocks:
        encoded = encoder.encode(block)
        has_states.append((encoded.codes >= 0).any(axis=0))
        parts.append(row_log_likelihoods(mixture, encoded.codes[:, has_states[-1]]))
        warnings += encoded.warnings
    if not any(map(len, parts)):
        raise BnserveError("No row has a state of any of the network's nodes.")
    rows, (logs, ruled_out) = np.flatnonzero(np.concatenate(has_states)), floored(np.concatenate(parts))
    return Likelihoods(rows, logs, np.zeros_like(rows)), (*distinct(warnings), *ruled_out)
