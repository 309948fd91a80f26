"""Gives a trained model what intervals and numeric answers need to know about its training rows."""

from dataclasses import replace

from bnserve.core.bin_values import values_in_bins
from bnserve.core.kernels import Ints
from bnserve.core.model import Model
from bnserve.learning.problem import TrainingProblem


def with_spreads(model: Model, problem: TrainingProblem, sample: Ints, independent_rows: float) -> Model:
    """`sample` has rows of the table, each as often as its weight calls for."""
    cuts = {one.name: one.cuts for one in model.variables if one.name not in model.bin_values}
    values = {
        coded.column.name: values_in_bins(coded, own, sample)
        for coded in problem.columns
        if (own := cuts.get(coded.column.name)) is not None and coded.highs is not None
    }
    if problem.base is not None:  # The table is in the base's states, and has lost its numbers.
        values = {name: own for name, own in problem.base.bin_values.items() if name in model.index}
    counted = len(problem.rows) if problem.weights is None else float(problem.weights.sum())
    return replace(model, bin_values={**values, **model.bin_values}, design_effect=counted / independent_rows)
