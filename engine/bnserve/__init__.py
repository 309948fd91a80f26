"""Learn, read and question discrete Bayesian networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bnserve.bayes_net import BayesNet
    from bnserve.data.reading import read_table
    from bnserve.errors import BnserveError
    from bnserve.estimator import BayesNetClassifier, BayesNetRegressor
    from bnserve.functions import evaluate, learn_network, read_network, write_network

__all__ = [
    "BayesNet",
    "BayesNetClassifier",
    "BayesNetRegressor",
    "BnserveError",
    "evaluate",
    "learn_network",
    "read_network",
    "read_table",
    "write_network",
]

# Loaded on first use: numba, pandas and scikit-learn take seconds to import.
_MODULES = {
    "BayesNet": "bayes_net",
    "BayesNetClassifier": "estimator",
    "BayesNetRegressor": "estimator",
    "BnserveError": "errors",
    "evaluate": "functions",
    "learn_network": "functions",
    "read_network": "functions",
    "read_table": "data.reading",
    "write_network": "functions",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'bnserve' has no attribute {name!r}")
    return getattr(import_module(f"bnserve.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
