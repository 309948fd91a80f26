"""Gives a trained model what intervals and filled gaps need to know about its training rows."""

from dataclasses import replace

import numpy as np

from bnserve.core.column import CodedColumn
from bnserve.core.kernels import Floats, Ints
from bnserve.core.model import Model
from bnserve.learning.problem import TrainingProblem

_LEVELS = np.linspace(0, 1, 17)


def with_spreads(model: Model, problem: TrainingProblem, sample: Ints, independent_rows: float) -> Model:
    """`sample` has rows of the table, each as often as its weight calls for."""
    numeric = [one for one in problem.columns if one.cuts is None and one.highs is not None]
    quantiles = {
        one.column.name: _quantiles(one, sample)
        for one in numeric
        if one.column.name in model.index and one.codes[sample].max() >= 0
    }
    counted = len(problem.rows) if problem.weights is None else float(problem.weights.sum())
    return replace(model, quantiles=quantiles, design_effect=counted / independent_rows)


def _quantiles(coded: CodedColumn, sample: Ints) -> Floats:
    assert coded.highs is not None
    codes = coded.codes[sample]
    ends = np.bincount(codes[codes >= 0]).cumsum()
    return np.asarray(coded.highs[ends.searchsorted(np.maximum(_LEVELS * ends[-1], 1))], np.float64)
