"""A user's evidence, likelihoods and targets, read strictly against a model."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from sys import float_info
from typing import Any

import numpy as np

from bnserve.core.kernels import Floats
from bnserve.core.model import Model
from bnserve.data.encoding.encoder import Encoder
from bnserve.errors import BnserveError, quote, quote_all, suggest
from bnserve.inference.evidence import Evidence
from bnserve.inference.questions.numeric_nodes import NumericNodes

Row = Mapping[str, Any]
Likelihoods = Mapping[str, Mapping[Any, float] | Sequence[float]]


class CaseReader:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.encoder = Encoder(model.columns, model.variables)
        self.numeric = NumericNodes(model)

    def node(self, name: object) -> int:
        index = self._model.index
        node = index.get(str(name))
        if node is None:
            left_out = any(column.name == name for column in self._model.columns)
            hint = "Training left that column out." if left_out else suggest(name, index)
            if any(utility.name == name for utility in self._model.utilities):
                raise BnserveError(f"{quote(name)} is a utility, and has no states. `decide` gives its mean.")
            raise BnserveError(f"The model has no node {quote(name)}. {hint}")
        return node

    def nodes(self, names: Iterable[str], field: str = "The targets") -> list[int]:
        if isinstance(names, str) or not isinstance(names, Iterable):
            raise BnserveError(f"{field} must be a list of node names, not {quote(names)}.")
        return list(dict.fromkeys(map(self.node, names)))

    def one(self, cells: Row | None, likelihoods: Likelihoods | None) -> Evidence:
        evidence = Evidence.empty(len(self._model.variables))
        soft = self._read(cells, likelihoods, evidence, 0)
        return Evidence(evidence.codes, {node: logs[np.newaxis] for node, logs in soft}) if soft else evidence

    def settings(self, do: Row | None) -> dict[int, int]:
        """The state that an intervention gives each of its nodes."""
        settings = {}
        for name, cell in _items(do, "`do` must be an object of node names and states."):
            node = self.node(name)
            variable, state = self._model.variables[node], self.encoder.state_of(node, cell)
            if not 0 <= state < len(variable.states) - variable.gap_state:
                raise BnserveError(f"{quote(variable.name)} can be set to a state, but not to a gap.")
            settings[node] = state
        return settings

    def many(self, cases: Sequence[Mapping[str, Any]]) -> Evidence:
        """Each case may have the keys `evidence` and `likelihoods`."""
        evidence = Evidence.empty(len(self._model.variables), len(cases))
        soft: dict[int, Floats] = {}
        for row, case in enumerate(cases):
            try:
                if not isinstance(case, Mapping) or not case.keys() <= {"evidence", "likelihoods"}:
                    raise BnserveError("A case must be an object with only `evidence` and `likelihoods`.")
                for node, logs in self._read(case.get("evidence"), case.get("likelihoods"), evidence, row):
                    if node not in soft:
                        soft[node] = np.zeros((len(cases), len(logs)))
                    soft[node][row] = logs
            except BnserveError as error:
                raise BnserveError(f"Case {row + 1}: {error}") from None
        return Evidence(evidence.codes, soft)

    def _read(
        self, cells: Row | None, likelihoods: Likelihoods | None, evidence: Evidence, row: int
    ) -> list[tuple[int, Floats]]:
        codes, state_of = evidence.codes[:, row], self.encoder.state_of
        for name, cell in _items(cells, "The evidence must be an object of node names and states."):
            node = self.node(name)
            codes[node] = state_of(node, cell)
        soft = _items(likelihoods, "The likelihoods must be an object of node names and weights.")
        return [(node := self.node(name), self._log_weights(node, weights)) for name, weights in soft]

    def _log_weights(self, node: int, given: Any) -> Floats:
        variable = self._model.variables[node]
        subject = f"The likelihood of {quote(variable.name)}"
        weights = given.tolist() if isinstance(given, np.ndarray) else given
        if hasattr(given, "items"):
            by_state = {self.encoder.state_of(node, state): weight for state, weight in given.items()}
            if missing := [name for state, name in enumerate(variable.states) if state not in by_state]:
                raise BnserveError(
                    f"{subject} needs a weight for every state; it lacks {quote_all(missing)}."
                )
            weights = [by_state[state] for state in range(len(variable.states))]
        if not isinstance(weights, list | tuple) or len(given) != len(variable.states):
            raise BnserveError(f"{subject} must give one weight for each of {quote_all(variable.states)}.")
        if not all(map(is_amount, weights)) or not any(weights):
            raise BnserveError(f"{subject} needs finite numbers, none negative and not all zero.")
        with np.errstate(divide="ignore"):
            return np.log(np.array(weights, np.float64))


def is_amount(value: Any) -> bool:
    """Whether this is a finite number that is not negative."""
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= value <= float_info.max  # type: ignore[operator]


def _items(given: Any, complaint: str) -> Iterable[tuple[Any, Any]]:
    if given is None:
        return ()
    if not hasattr(given, "items"):
        raise BnserveError(complaint)
    items: Iterable[tuple[Any, Any]] = given.items()
    return items
