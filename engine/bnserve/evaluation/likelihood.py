"""How well a network with no target predicts held-out rows."""

from math import log

import numpy as np

from bnserve.core.kernels import Codes, Floats, Ints
from bnserve.core.notices import Notice
from bnserve.evaluation.calibration import SMALLEST_PROBABILITY
from bnserve.evaluation.metrics import with_spread
from bnserve.evaluation.results import Likelihoods, Scores
from bnserve.inference.evidence import Evidence
from bnserve.inference.mixture import Mixture

_CELLS_A_BLOCK = 2**22


def row_log_likelihoods(mixture: Mixture, codes: Codes, set_nodes: Ints | None = None) -> Floats:
    """log P(what is observed) for each row of `codes[variable, row]`, after setting its node, if not -1."""
    if set_nodes is not None:
        logs = np.empty(len(set_nodes))
        for node in np.unique(set_nodes).tolist():
            rows = set_nodes == node
            logs[rows] = row_log_likelihoods(mixture if node < 0 else mixture.cut([node]), codes[:, rows])
        return logs
    step = max(_CELLS_A_BLOCK // len(codes), 1)
    blocks = (Evidence(codes[:, first : first + step]) for first in range(0, codes.shape[1], step))
    return np.concatenate(
        [np.empty(0), *(mixture.marginals(mixture.pooled(each)).log_evidence for each in blocks)]
    )


def floored(logs: Floats) -> tuple[Floats, tuple[Notice, ...]]:
    """A row that the network rules out counts as far less likely than any other."""
    possible = logs > -np.inf
    floor = logs[possible].min(initial=0) + log(SMALLEST_PROBABILITY)
    warning = Notice(
        "impossible_rows",
        f"The network rules out {np.count_nonzero(~possible):,} of the {len(logs):,} rows. Each was scored "
        f"with a log-likelihood of {floor:.1f}.",
    )
    return np.maximum(logs, floor), () if possible.all() else (warning,)


def score_likelihoods(scored: Likelihoods) -> Scores:
    """The mean a row, and its spread over the folds."""
    folds = [scored.take(scored.folds == fold) for fold in np.unique(scored.folds)]
    whole, *parts = (
        {"log_likelihood": float(np.average(own.logs, weights=own.weights))} for own in (scored, *folds)
    )
    return Scores(with_spread(whole, parts))
