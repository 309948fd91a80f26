"""How well a network with no target predicts held-out rows."""

from collections.abc import Sequence
from math import log

import numpy as np

from bnserve.core.kernels import Codes, Floats
from bnserve.core.notices import Notice
from bnserve.evaluation.metrics import SMALLEST_PROBABILITY, with_spread
from bnserve.evaluation.results import Scores
from bnserve.inference.evidence import Evidence
from bnserve.inference.mixture import Mixture

_CELLS_A_BLOCK = 2**22


def row_log_likelihoods(mixture: Mixture, codes: Codes) -> Floats:
    """log P(what is observed) for each row of `codes[variable, row]`."""
    step = max(_CELLS_A_BLOCK // len(codes), 1)
    blocks = (Evidence(codes[:, first : first + step]) for first in range(0, codes.shape[1], step))
    return np.concatenate(
        [np.empty(0), *(mixture.marginals(mixture.pooled(each)).log_evidence for each in blocks)]
    )


def score_likelihoods(
    folds: Sequence[Floats], weights: Sequence[Floats | None]
) -> tuple[Scores, tuple[Notice, ...]]:
    """The mean a row. A row that the network rules out counts as far less likely than any other."""
    logs = np.concatenate(folds)
    possible = logs > -np.inf
    floor = logs[possible].min(initial=0) + log(SMALLEST_PROBABILITY)
    own_weights = [
        np.ones(len(fold)) if own is None else own for fold, own in zip(folds, weights, strict=True)
    ]
    means = [
        np.average(np.maximum(fold, floor), weights=own) for fold, own in zip(folds, own_weights, strict=True)
    ]
    whole = {"log_likelihood": float(np.average(means, weights=[own.sum() for own in own_weights]))}
    parts = [{"log_likelihood": float(mean)} for mean in means]
    warning = Notice(
        "impossible_rows",
        f"The network rules out {np.count_nonzero(~possible):,} of the {len(logs):,} rows. Each was scored "
        f"with a log-likelihood of {floor:.1f}.",
    )
    return Scores(with_spread(whole, parts)), () if possible.all() else (warning,)
