"""What a version was asked to be: the settings of its training, and the rule by which it picks a class."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal
from weakref import WeakKeyDictionary

from bnserve.bayes_net import BayesNet
from bnserve.core.options import parse
from bnserve.errors import BnserveError
from bnserve.inference.classify.decisions import Classes, rule_name, threshold_of
from bnserve.learning.spec import TrainingSpec
from bnserve_store.cache.loading import Loaded
from bnserve_store.errors import Unavailable
from bnserve_store.records import given_fields
from bnserve_store.store import Store

_NO_SETTINGS = ("name", "dataset", "promote", "target")


@dataclass(frozen=True)
class DecisionSummary:
    """Of two classes, the `positive_class` is predicted from the probability `threshold` on.

    It is the class that the user named, or else the rarest. `reached` has its sensitivity, specificity and
    precision on held-out rows, if there were any.
    """

    set_by: Literal["most_probable", "costs", "sensitivity"]
    positive_class: str
    threshold: float | None
    reached: Mapping[str, float]


@dataclass(frozen=True)
class Intent:
    """`settings` are the training request's fields and reading options that are not at their defaults.

    They are null while MLflow, which keeps them, does not answer.
    """

    settings: Mapping[str, Any] | None
    decision: DecisionSummary | None


_known: WeakKeyDictionary[BayesNet, Intent] = WeakKeyDictionary()


def intent_of(store: Store, loaded: Loaded) -> Intent:
    net = loaded.net
    if net not in _known:
        try:
            training = store.registry.training(loaded.version)
        except Unavailable:
            return Intent(None, _decision(net, {}))
        _known[net] = Intent(_settings(training), _decision(net, training))
    return _known[net]


def _settings(training: Mapping[str, Any]) -> dict[str, Any]:
    asked = {name: value for name, value in training.get("request", {}).items() if name not in _NO_SETTINGS}
    with suppress(BnserveError):  # a later release's fields have no defaults here
        asked = given_fields(parse(TrainingSpec, asked))
    return {**training.get("reading", {}), **asked}


def _decision(net: BayesNet, training: Mapping[str, Any]) -> DecisionSummary | None:
    model, report = net.model, training.get("validation") or {}
    if model.target is None or model.numeric_target:
        return None
    states, named = model.target_variable.states, training.get("request", {}).get("positive_class")
    if model.positive_class is not None:
        positive = model.positive_class
    elif named is not None:
        positive = Classes(model.columns, model.target_variable).position(named)
    elif report.get("event") in states:
        positive = states.index(report["event"])
    else:
        prior = net.query(targets=[model.target]).posteriors[model.target]
        positive = states.index(min(reversed(states), key=prior.__getitem__))
    reached = (report.get("threshold") or {}).get("reached", {})
    return DecisionSummary(rule_name(model), states[positive], threshold_of(model, positive), reached)
