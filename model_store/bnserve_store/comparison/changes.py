"""What callers would notice, besides other probabilities, if one version took another's place.

Each check gives a sentence that names the change, or None.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from bnserve.core.kernels import Ints
from bnserve.core.model import Model
from bnserve.errors import BnserveError, quote, quote_all
from bnserve.evaluation.kinds import kind_of
from bnserve.inference.classify.decisions import Classes


def changed_question(old: Model, new: Model) -> str | None:
    """Callers of the old version would get errors from the new one, or answers to another question."""
    if old.target is not None:
        if new.target != old.target:
            target = "no target" if new.target is None else f"another target, {quote(new.target)}"
            return f"It has {target}, where callers now get {quote(old.target)}."
        if (kind := kind_of(new)) is not kind_of(old):
            return f"It predicts a {kind.noun}, where callers now get a {kind_of(old).noun}."
    if old.target is not None and not old.numeric_target:
        positions = class_positions(old, new)
        if lost := [label for label, position in zip(old.labels, positions, strict=True) if position < 0]:
            return f"It has different classes, and lacks {quote_all(lost)}."
    if old.features and _inputs(old).isdisjoint(_inputs(new)):
        return f"It takes none of the columns that callers now send, such as {quote(old.features[0])}."
    return None


def changed_rule(old: str | None, new: str | None) -> str | None:
    """The same probabilities would lead to other classes. The rules are as `decision_rule` gives them."""
    if old == new:
        return None
    old, new = (rule or "the most probable class" for rule in (old, new))
    return f"It would change the decisions: it goes by {new}, where callers now get {old}."


def decision_rule(model: Model, request: Mapping[str, Any]) -> str | None:
    """How a version picks a class, in words that are equal for equal rules; None for the most probable class.

    `request` is what trained it. The costs that reach a sensitivity differ with each training.
    """
    if model.costs is None:
        return None
    names = [quote(state.casefold()) for state in model.target_variable.states]
    if (sensitivity := request.get("sensitivity")) is not None:
        positive = Classes(model.columns, model.target_variable).position(request["positive_class"])
        return f"a sensitivity of {sensitivity:g} for {names[positive]}"
    unusual = np.argwhere(model.costs != 1 - np.eye(len(names)))
    costs = sorted(
        f"{model.costs[true, taken]:g} for taking {names[true]} as {names[taken]}" for true, taken in unusual
    )
    costs += sorted(
        f"{cost:g} for {quote(action)} on {name}"
        for action, own in model.actions.items()
        for name, cost in zip(names, own, strict=True)
    )
    return f"costs of {', '.join(costs)}" if costs else None


def class_positions(model: Model, other: Model) -> Ints:
    """For each class of a model, its position among another's classes, or -1."""
    positions = np.full(len(model.labels), -1)
    ours, theirs = model.target_variable, other.target_variable
    if ours.cuts is not None or theirs.cuts is not None:  # bins are the same classes only with the same cuts
        return np.arange(len(positions)) if ours.cuts == theirs.cuts else positions
    classes = Classes(other.columns, theirs)
    for place, label in enumerate(model.labels):
        with suppress(BnserveError):
            positions[place] = classes.position(label)
    return positions


def _inputs(model: Model) -> set[str]:
    names = {*model.index, *(column.name for column in model.columns)}
    return {name.casefold() for name in names if name != model.target}
