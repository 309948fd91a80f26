"""The columns that a model takes and gives, as MLflow and the standard protocols name them."""

from bnserve.core.model import Model
from bnserve.data.cells.meaning import text_of
from bnserve.inference.amounts import amount_names


def input_names(model: Model) -> list[str]:
    """The training table's columns but the target, in order: what the columns of a matrix stand for."""
    names = [column.name for column in model.columns if column.option is None] or model.index
    return [name for name in names if name != model.target]


def class_type(model: Model) -> type:
    """That of every answer in `class`: bool, int, float, or else str."""
    answers = (*model.labels, *model.actions)
    kinds = set(map(type, answers))
    fits = all(abs(answer) < 2**63 for answer in answers if isinstance(answer, int))
    return kinds.pop() if len(kinds) == 1 and fits else str


def output_names(model: Model) -> list[str]:
    """Those of a request that asks for nothing more."""
    if model.numeric_target:
        return amount_names()
    return ["class", *(f"posterior_{text_of(label)}" for label in model.labels)]
