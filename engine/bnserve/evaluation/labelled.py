"""A finished model scored on a table: by its classes or, with no target, by its log-likelihood."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from bnserve.bayes_net import BayesNet
from bnserve.core.model import Model
from bnserve.core.notices import Notice, distinct
from bnserve.data.encoding.encoder import Encoder
from bnserve.errors import BnserveError, quote
from bnserve.evaluation.likelihood import row_log_likelihoods, score_likelihoods
from bnserve.evaluation.metrics import score
from bnserve.evaluation.results import HeldOut, Scores
from bnserve.inference.mixture import Mixture


class Evaluated(NamedTuple):
    scores: Scores
    held_out: HeldOut | None
    warnings: tuple[Notice, ...]


def evaluate(net: BayesNet, blocks: Iterable[Any]) -> Evaluated:
    """Score the rows that have one of the model's classes. Each block is anything that `predict` takes."""
    model = net.model
    if model.target is None:
        return _evaluate_general(model, blocks)
    target = model.target_variable
    label_reader = Encoder(model.columns, (target,), also_known=model.index)
    warnings: list[Notice] = []
    parts, unseen = [], 0
    for block in blocks:
        predictions, labels = net.predict(block), label_reader.encode(block)
        parts.append((labels.codes[0], predictions.posteriors, predictions.choices))
        warnings += predictions.notices
        unseen += labels.unseen
    if not any((codes >= 0).any() for codes, _, _ in parts):
        raise BnserveError(f"No row has one of the model's classes in the column {quote(target.name)}.")
    truth, posteriors, choices = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    rows = np.flatnonzero(truth >= 0)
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
    held_out = HeldOut(
        rows, truth[rows].astype(np.int64), posteriors[rows], choices[rows], np.zeros_like(rows)
    )
    return Evaluated(score(held_out, target.states), held_out, distinct(warnings))


def _evaluate_general(model: Model, blocks: Iterable[Any]) -> Evaluated:
    encoder, mixture = Encoder(model.columns, model.variables), Mixture(model)
    warnings: list[Notice] = []
    parts = []
    for block in blocks:
        encoded = encoder.encode(block)
        parts.append(row_log_likelihoods(mixture, encoded.codes[:, (encoded.codes >= 0).any(axis=0)]))
        warnings += encoded.warnings
    if not any(map(len, parts)):
        raise BnserveError("No row has a state of any of the network's nodes.")
    scores, ruled_out = score_likelihoods([np.concatenate(parts)], [None])
    return Evaluated(scores, None, (*distinct(warnings), *ruled_out))
