"""The baseline that a reader knows: a logistic regression or, for a number, a linear one.

Numbers are standardised, and a gap is the mean. Each category is an indicator.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from bnserve.core.column import CodedColumn
from bnserve.core.kernels import Codes, Floats, starts_of
from bnserve.core.network import Variable, bin_names

# A number is read as the model's inputs are, into bins. These are so fine that nothing is lost: their
# middles are in standard deviations from the mean.
_MIDDLES = np.linspace(-8, 8, 513)
_BIN_NAMES = tuple(map(str, range(len(_MIDDLES))))
_CELLS_A_BLOCK = 2**20


@dataclass(frozen=True)
class Term:
    """One input: a category with its `states`, or else a number with its mean and standard deviation.

    A number that the user gave `cuts` is a category.
    """

    name: str
    states: tuple[str, ...] = ()
    mean: float = 0.0
    deviation: float = 1.0
    cuts: tuple[float, ...] | None = None

    @classmethod
    def of(cls, coded: CodedColumn) -> "Term":
        if coded.cuts is not None:
            return cls(coded.column.name, bin_names(coded.cuts), cuts=coded.cuts)
        if coded.lows is None or coded.highs is None:
            return cls(coded.column.name, coded.states)
        finite = np.isfinite(coded.highs)
        counts = np.bincount(coded.codes[coded.codes >= 0], minlength=coded.levels)[finite]
        values = coded.highs[finite]
        size = float(np.abs(values).max(initial=0)) or 1.0  # so that squares cannot overflow
        mean = values / size @ counts / max(counts.sum(), 1)
        deviation = np.sqrt((values / size - mean) ** 2 @ counts / max(counts.sum(), 1))
        return cls(coded.column.name, (), float(mean * size), max(float(deviation), 1e-12) * size)

    @property
    def variable(self) -> Variable:
        if self.states:
            return Variable(self.name, self.states, self.cuts)
        cuts = self.mean + self.deviation * (_MIDDLES[1:] + _MIDDLES[:-1]) / 2
        return Variable(self.name, _BIN_NAMES, tuple(cuts.tolist()))


@dataclass(frozen=True, eq=False)
class Regression:
    """`coefficients[column, class]`: the terms' columns in order, and then the intercept.

    `sampled_rows` is how many rows it was fitted on, if the table was too large to take all. A linear one
    has one column of coefficients, and `residuals`: the mean and the quantiles of its errors in training.
    """

    terms: tuple[Term, ...]
    coefficients: Floats
    sampled_rows: int | None = None
    residuals: Floats | None = None

    @cached_property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(term.variable for term in self.terms)

    def answers(self, codes: Codes) -> Floats:
        """For `codes[variable, row]`."""
        step = _CELLS_A_BLOCK // (len(codes) + 1) + 1
        blocks = (codes[:, first : first + step] for first in range(0, max(codes.shape[1], 1), step))
        scores = np.concatenate([design_of(self.terms, block) @ self.coefficients for block in blocks])
        return np.asarray(softmax(scores, axis=1) if self.residuals is None else scores + self.residuals)


def design_of(terms: Sequence[Term], codes: Codes) -> csr_array:
    """Each row has one entry for each term, and one for the intercept."""
    rows, starts = codes.shape[1], starts_of(len(term.states) or 1 for term in terms)
    values, columns = np.ones((len(terms) + 1, rows)), np.repeat(starts[:, np.newaxis], rows, axis=1)
    for place, (term, own) in enumerate(zip(terms, codes, strict=True)):
        if term.states:
            values[place], columns[place] = own >= 0, starts[place] + np.maximum(own, 0)
        else:
            values[place] = np.where(own >= 0, _MIDDLES[own], 0)
    arrays = values.T.ravel(), columns.T.ravel(), np.arange(rows + 1) * (len(terms) + 1)
    return csr_array(arrays, shape=(rows, starts[-1] + 1))
