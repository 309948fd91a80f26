"""A finished model scored on a table: by its classes or, with no target, by its log-likelihood."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bnserve.bayes_net import BayesNet
from bnserve.core.kernels import Codes, Flags, Floats, Ints
from bnserve.core.model import Model
from bnserve.core.notices import Notice, distinct
from bnserve.data.blocks import Block, columns_of
from bnserve.data.encoding.encoder import Encoder
from bnserve.data.schema.coding import code_frame
from bnserve.errors import BnserveError, quote
from bnserve.evaluation.hiding import Hiding, rows_to_try
from bnserve.evaluation.likelihood import row_log_likelihoods, score_likelihoods
from bnserve.evaluation.metrics import score
from bnserve.evaluation.results import HeldOut, PartlyKnown, Scores
from bnserve.evaluation.rows import check_weights, group_numbers
from bnserve.inference.mixture import Mixture
from bnserve.inference.prediction import Predictor


class Evaluated(NamedTuple):
    scores: Scores
    held_out: HeldOut | None
    warnings: tuple[Notice, ...]


def evaluate(
    net: BayesNet, blocks: Iterable[Any], seed: int = 1, weight: str | None = None, group: str | None = None
) -> Evaluated:
    """Score the rows that have one of the model's classes. Each block is anything that `predict` takes.

    The `seed` draws the rows that are scored with cells hidden too, and those cells. The columns `weight`
    and `group` are heeded if the table has them, and the model a target.
    """
    model = net.model
    if model.target is None:
        return _evaluate_general(model, blocks)
    target = model.target_variable
    label_reader = Encoder(model.columns, (target,), also_known=model.index)
    warnings: list[Notice] = []
    parts, unseen, tried = [], 0, _TriedRows(model, np.random.default_rng(seed))
    carried: dict[str, list[pd.Series]] = {name: [] for name in (weight, group) if name is not None}
    for block in blocks:
        for name, cells in carried.items():
            cells.append(_cells_of(block, name))
        predictions, labels = net.predict(block), label_reader.encode(block)
        parts.append((labels.codes[0], predictions.posteriors, predictions.choices))
        tried.add(block, labels.codes[0] >= 0)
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
    predicted = truth[rows].astype(np.int64), posteriors[rows], choices[rows]
    weights, groups = _weights_and_groups(carried, weight, group, rows)
    held_out = HeldOut(rows, *predicted, np.zeros_like(rows), weights, groups, tried.predict())
    return Evaluated(score(held_out, target.states), held_out, distinct(warnings))


def _cells_of(block: Any, name: str) -> pd.Series:
    """All gaps, if the block lacks the column."""
    if isinstance(block, pd.DataFrame) and name in block:
        return block[name]
    if isinstance(block, Block) and name in columns_of(block.rows):
        return block.column(name).to_pandas()
    return pd.Series([None] * len(block), dtype=object)


def _weights_and_groups(
    carried: dict[str, list[pd.Series]], weight: str | None, group: str | None, rows: Ints
) -> tuple[Floats | None, Ints | None]:
    columns = {name: pd.concat(parts, ignore_index=True) for name, parts in carried.items()}
    filled = {name: cells for name, cells in columns.items() if cells.notna().any()}
    weights = groups = None
    if weight is not None and weight in filled:
        weights = code_frame({weight: filled[weight]}, exact=[weight]).numbers[weight]
        check_weights(weight, weights, rows)
        weights = weights[rows]
    if group is not None and group in filled:
        groups = group_numbers(pd.factorize(filled[group])[0][rows])
    return weights, groups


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
        by_level = hiding.posteriors(self._predictor, self._codes)
        return PartlyKnown(self._places, by_level) if by_level else None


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
